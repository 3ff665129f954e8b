from playwright.sync_api import expect

from support.reviews import button, turn
from support.trees import contents, make


def test_blame_links_to_the_turn_and_any_version_can_be_read(ws, root, visit):
    make(root, {"src/a.py": b"zero\n"})
    turn(ws, "Add one", {"src/a.py": b"zero\none\n"})
    turn(ws, "Add two", {"src/a.py": b"zero\none\ntwo\n"})
    page = visit("files")
    page.get_by_role("link", name="src/").click()
    page.get_by_role("link", name="a.py").click()
    expect(page.locator(".origin")).to_contain_text(["Before history", "Add one", "Add two"])
    page.get_by_role("complementary").get_by_role("link", name="Add one").click()
    expect(page.locator(".row")).to_have_text(["zero", "one"])
    page.locator("a.origin").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Add one")


def test_a_long_file_and_a_turn_of_very_many_files_come_in_pages(ws, visit):
    lines = b"".join(b"%d\n" % number for number in range(1, 2003))
    turn(ws, "many", {"a": lines} | {f"b{number:04}": b"" for number in range(2000)})
    page = visit("files?path=a")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".row")).to_have_text(["2001", "2002"])
    visit("review?step=s1").locator(".pager a").first.click()
    expect(page.locator(".file h2")).to_have_text(["b1999"])
    button(page, "Keep file").click()
    expect(page.get_by_text("1 of 1 reviewed")).to_be_visible()


def test_a_file_is_restored_after_a_preview(ws, root, visit):
    turn(ws, "one", {"a": b"1\n", "b": b"1\n"})
    turn(ws, "two", {"a": b"2\n", "b": b"2\n"})
    page = visit("files?at=s1&path=a")
    page.get_by_role("link", name="Restore this file").click()
    expect(page.locator(".row")).to_have_text(["2", "1"])
    assert contents(root) == {"a": b"2\n", "b": b"2\n"}
    button(page, "Restore 1 file").click()
    expect(page.locator(".toast")).to_contain_text("Restored 1 file")
    assert contents(root) == {"a": b"1\n", "b": b"2\n"}


def test_the_tree_is_not_restored_over_what_the_preview_did_not_show(ws, root, visit):
    turn(ws, "one", {"a": b"1\n"})
    turn(ws, "two", {"a": b"2\n", "b": b"2\n"})
    page = visit("files?at=s1")
    page.get_by_role("link", name="Restore the tree").click()
    expect(button(page, "Restore 2 files")).to_be_visible()
    make(root, {"a": b"mine\n"})
    button(page, "Restore 2 files").click()
    expect(page.get_by_role("alert")).to_contain_text("changed since this preview")
    assert contents(root) == {"a": b"mine\n", "b": b"2\n"}

    button(page, "Reload").click()
    expect(page.locator("#f0 .del")).to_have_text(["mine"])
    button(page, "Restore 2 files").click()
    expect(page.locator(".toast")).to_contain_text("Restored 2 files")
    assert contents(root) == {"a": b"1\n"}
    button(page, "Reject all").click()
    expect(page.locator("#t1")).to_have_attribute("data-state", "r")
    assert contents(root) == {"a": b"mine\n", "b": b"2\n"}
