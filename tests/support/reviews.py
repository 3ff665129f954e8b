"""What the tests of the review page share."""

from support.trees import make

ORIGINAL = b"".join(b"value_%d = %d\n" % (number, number) for number in range(1, 101))


def edited(**values):
    """Return `ORIGINAL` with other values on some lines. `edited(at5="x")` has `value_5 = x`."""
    data = ORIGINAL
    for name, value in values.items():
        number = name.removeprefix("at")
        data = data.replace(f"value_{number} = {number}\n".encode(), f"value_{number} = {value}\n".encode())
    return data


def turn(ws, prompt, files, author="claude:one"):
    """Record a step that writes some files, and return its id."""
    with ws.record(author=author, label=prompt) as step:
        make(ws.root, files)
    return step.id


def button(parent, name):
    return parent.get_by_role("button", name=name, exact=True)


def file_in(page, path):
    """Scroll to a file of a review, and return its section."""
    section = page.get_by_role("region", name=path, exact=True)
    section.scroll_into_view_if_needed()
    return section
