from playwright.sync_api import expect

from support.reviews import ORIGINAL, button, edited
from support.trees import contents, make


def test_drafts_are_listed_compared_and_committed_in_part_or_whole(ws, root, visit):
    make(root, {"a.py": ORIGINAL})
    ws.begin("other").write_bytes("a.py", edited(at10="ten"))
    draft = ws.begin("both", label="Two changes")
    draft.write_bytes("a.py", edited(at10="ten", at60="sixty"))
    page = visit("drafts")
    expect(page.get_by_text("merges cleanly")).to_have_count(2)
    button(page, "Compare").click()
    expect(page.locator(".add")).to_have_text(["value_60 = sixty"])
    page.go_back()

    page.get_by_role("link", name="both").click()
    button(page, "Commit kept hunks").click()
    expect(page.get_by_role("alert")).to_contain_text("No hunk is marked as kept")
    button(page, "Keep hunk").last.click()
    expect(button(page, "Keep hunk").last).to_have_attribute("aria-pressed", "true")
    button(page, "Commit kept hunks").click()
    expect(page.locator(".toast")).to_contain_text("The rest is still in the draft")
    assert contents(root) == {"a.py": edited(at60="sixty")}

    visit("review?draft=both")
    draft.write_text("unseen", "x\n")
    button(page, "Commit all").click()
    expect(page.get_by_role("alert")).to_contain_text("The draft has changed")
    assert contents(root) == {"a.py": edited(at60="sixty")}
    button(visit("review?draft=both"), "Commit all").click()
    expect(page.locator(".toast")).to_contain_text("Committed 2 files")
    assert contents(root) == {"a.py": edited(at10="ten", at60="sixty"), "unseen": b"x\n"}
    assert [each.name for each in ws.transactions()] == ["other"]


def test_a_drafts_turn_is_rejected_in_the_draft_and_blame_finds_it_after_the_commit(ws, root, visit):
    make(root, {"a.py": ORIGINAL})
    draft = ws.begin("d")
    with draft.record(author="claude:one", label="Two values"):
        draft.write_bytes("a.py", edited(at10="ten", at60="sixty"))
    page = visit("review?draft=d")
    button(page, "Comment on line 60").click()
    page.get_by_role("textbox", name="Comment").fill("Why?")
    button(page, "Add comment").click()
    expect(page.locator(".comment")).to_be_visible()
    page.get_by_text("1 step of the draft").click()
    page.get_by_role("link", name="Two values").click()
    for name, state, kept in [
        ("Reject hunk", "r", edited(at60="sixty")),
        ("Take back the rejection of this hunk", "-", edited(at10="ten", at60="sixty")),
        ("Reject hunk", "r", edited(at60="sixty")),
    ]:
        button(page, name).first.click()
        expect(page.locator(".hunk").first).to_have_attribute("data-state", state)
        assert draft.read_bytes("a.py") == kept
    assert contents(root) == {"a.py": ORIGINAL}
    expect(visit("comments").get_by_role("heading", name="For claude:one")).to_be_visible()

    draft.commit()
    visit("files?path=a.py").locator("a.origin").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Two values")
    button(page, "Reject turn").click()
    expect(page.locator(".hunk").last).to_have_attribute("data-state", "r")
    assert contents(root) == {"a.py": ORIGINAL}


def test_conflicts_are_resolved_hunk_by_hunk(ws, root, visit):
    def crlf(data):
        return data.replace(b"\n", b"\r\n")

    make(root, {"a.py": crlf(ORIGINAL), "gone": b"old\n"})
    draft = ws.begin("d")
    draft.write_bytes("a.py", crlf(edited(at10="draft", at30="draft", at50="draft", at70="clean")))
    draft.write_text("gone", "edited\n")
    make(root, {"a.py": crlf(edited(at10="mine", at30="mine", at50="mine"))})
    (root / "gone").unlink()
    page = visit("review?draft=d")
    button(page, "Commit all").click()
    button(page, "Resolve the conflicts").click()

    def decide():
        form = page.get_by_role("form", name="a.py")
        for number, side in enumerate(["The draft", "Your files", "Both"]):
            form.get_by_role("group").nth(number).get_by_label(side).check()
        button(form, "Resolve file").click()

    expect(page.get_by_role("form")).to_have_count(2)
    make(root, {"a.py": crlf(edited(at10="mine", at30="mine", at50="mine", at90="later"))})
    decide()
    expect(page.get_by_role("alert")).to_contain_text("since this page was drawn")
    visit("conflicts?draft=d")
    decide()
    expect(page.get_by_role("form")).to_have_count(1)
    expect(page.locator(".parent .remark")).to_have_text("There is no such file.")
    expect(page.locator(".draft .add")).to_have_text(["edited"])
    page.get_by_label("The draft").check()
    button(page, "Resolve file").click()
    expect(page.get_by_text("No conflict is left")).to_be_visible()
    page.get_by_role("link", name="Review and commit").click()
    button(page, "Commit all").click()
    expect(page.locator(".toast")).to_contain_text("Committed")
    merged = edited(at10="draft", at30="mine", at50="mine\nvalue_50 = draft", at70="clean", at90="later")
    assert contents(root) == {"a.py": crlf(merged), "gone": b"edited\n"}


def test_a_drafts_pages_follow_its_edits(ws, visit):
    draft = ws.begin("d")
    page = visit("drafts")
    expect(page.get_by_text("0 files")).to_be_visible()
    draft.write_text("a", "one\n")
    expect(page.get_by_text("1 file")).to_be_visible()
    ws.begin("second")
    expect(page.get_by_role("link", name="second")).to_be_visible()

    with draft.checkout() as directory:
        visit("review?draft=d")
        expect(page.locator("#totals")).to_contain_text("+1")
        expect(page.locator("#outdated")).to_be_hidden()
        make(directory, {"a": b"two\n"})
        expect(page.locator("#outdated")).to_be_visible()
    expect(page.locator(".add")).to_have_text(["one"])
    ws.write_text("a", "mine\n")
    expect(page.get_by_role("link", name="Resolve 1 conflict")).to_be_visible()


def test_a_drafts_image_is_compared_with_its_base(ws, root, visit):
    picture = b'<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="9"/>'
    make(root, {"a.svg": picture % 10})
    ws.begin("d").write_bytes("a.svg", picture % 20)
    make(root, {"a.svg": picture % 30})
    page = visit("review?draft=d")
    expect(page.get_by_alt_text("Before")).to_have_js_property("naturalWidth", 10)
    expect(page.get_by_alt_text("After")).to_have_js_property("naturalWidth", 20)


def test_resolving_part_by_part_adds_no_final_newline(ws, root, visit):
    def text(first, last):
        return edited(at1=first, at100=last).removesuffix(b"\n")

    make(root, {"a.py": text("old", "old")})
    draft = ws.begin("d")
    draft.write_bytes("a.py", text("draft", "draft"))
    make(root, {"a.py": text("mine", "mine")})
    page = visit("conflicts?draft=d")
    page.get_by_label("Your files").first.check()
    page.get_by_label("The draft").last.check()
    button(page, "Resolve file").click()
    expect(page.get_by_text("No conflict is left")).to_be_visible()
    assert draft.read_bytes("a.py") == text("mine", "draft")
