"""What globs and ignore patterns have in common."""

import re


def escape(path: str) -> str:
    """Return a path with a backslash before each character that is special in a glob.

    In an ignore pattern too, a backslash makes any character literal.
    """
    return re.sub(r"[*?\[\]{},\\]", r"\\\g<0>", path)


def join_wildcards(stretches: list[str], wildcard: str) -> str:
    """Return a regular expression for some expressions in order, with a wildcard between each two.

    `wildcard` must end in `*`. The earliest match is as good as any for a middle stretch, so no
    other is tried. That keeps a pattern with many wildcards from taking exponential time.
    """
    if len(stretches) == 1:
        return stretches[0]
    middle = "".join(f"(?>{wildcard}?{stretch})" for stretch in stretches[1:-1] if stretch)
    return stretches[0] + middle + wildcard + stretches[-1]
