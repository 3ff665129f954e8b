import pytest
from playwright.sync_api import expect

from treehold import StepKind, Workspace

from support.reviews import ORIGINAL, button, edited, file_in, turn
from support.trees import contents, git, make

TWO_HUNKS = edited(at10="ten", at60="sixty")


@pytest.fixture
def changed(ws, root):
    """One turn, s1, has changed two places in a.py and has added b.txt."""
    make(root, {"a.py": ORIGINAL})
    turn(ws, "Change things", {"a.py": TWO_HUNKS, "b.txt": b"new\n"})


def expect_hunks(page, states):
    for number, state in enumerate(states):
        expect(page.locator(f"#f0 [data-hunk='{number}']")).to_have_attribute("data-state", state)


def test_a_rejected_hunk_is_undone_and_one_click_takes_that_back(changed, ws, root, visit):
    page = visit("review?step=s1")
    button(file_in(page, "a.py"), "Reject hunk").first.click()
    expect_hunks(page, "r-")
    assert contents(root) == {"a.py": edited(at60="sixty"), "b.txt": b"new\n"}
    assert ws.steps()[-1].kind is StepKind.UNDO

    button(visit("review?step=s1", restart=True), "Take back the rejection of this hunk").click()
    expect_hunks(page, "--")
    assert contents(root)["a.py"] == TWO_HUNKS


def test_a_file_and_a_turn_are_rejected_and_later_edits_stay(changed, root, visit):
    page = visit("review?step=s1")
    make(root, {"a.py": edited(at10="ten", at30="mine", at60="sixty")})
    button(file_in(page, "a.py"), "Reject file").click()
    expect_hunks(page, "rr")
    assert contents(root) == {"a.py": edited(at30="mine"), "b.txt": b"new\n"}
    button(page, "Take back").click()
    expect_hunks(page, "--")

    button(page, "Reject turn").click()
    expect(page.locator("#t1")).to_have_attribute("data-state", "r")
    assert contents(root) == {"a.py": edited(at30="mine")}
    button(page, "Take back").click()
    expect_hunks(page, "--")
    assert contents(root) == {"a.py": edited(at10="ten", at30="mine", at60="sixty"), "b.txt": b"new\n"}


def test_rejecting_a_new_file_removes_the_directories_that_were_made_for_it(ws, root, visit):
    turn(ws, "Add", {"deep/er/a": b"a\n", "z": b"z\n"})
    page = visit("review?step=s1")
    button(file_in(page, "deep/er/a"), "Reject file").click()
    expect_hunks(page, "r")
    assert [path.name for path in root.iterdir()] == ["z"]
    button(page, "Take back").click()
    expect_hunks(page, "-")
    assert contents(root) == {"deep/er/a": b"a\n", "z": b"z\n"}


def test_taking_back_one_file_of_a_rejected_turn_leaves_the_rest_rejected(changed, root, visit):
    page = visit("review?step=s1")
    button(page, "Reject turn").click()
    button(file_in(page, "a.py"), "Take back the rejection of this hunk").first.click()
    expect_hunks(page, "--")
    assert contents(root) == {"a.py": TWO_HUNKS}
    button(file_in(page, "b.txt"), "Take back the rejection of this file").click()
    expect(page.locator("#t1")).to_have_attribute("data-state", "-")
    assert contents(root) == {"a.py": TWO_HUNKS, "b.txt": b"new\n"}


def test_a_conflict_with_the_disk_is_shown_and_nothing_is_overwritten(changed, root, visit):
    page = visit("review?step=s1")
    mine = edited(at10="mine", at60="sixty")
    make(root, {"a.py": mine})
    button(file_in(page, "a.py"), "Reject hunk").first.click()
    expect(page.get_by_role("alert")).to_contain_text("a.py: both sides changed")
    button(page, "Reject turn").click()
    expect(button(page, "Leave these files, and do the rest")).to_be_visible()
    assert contents(root) == {"a.py": mine, "b.txt": b"new\n"}

    button(page, "Leave these files, and do the rest").click()
    expect(page.locator(".toast")).to_contain_text("Left alone: a.py")
    expect_hunks(page, "--")
    assert contents(root) == {"a.py": mine}
    button(file_in(page, "a.py"), "Reject hunk").first.click()
    button(page, "See what has changed since").click()
    expect(page.locator(".add")).to_have_text(["value_10 = mine"])


def test_a_move_of_head_needs_a_second_click(ws, root, visit):
    make(root, {"a": b"old\n"})
    git(root, "init", "-q")
    git(root, "add", "a")
    git(root, "commit", "-qm", "one")
    with ws.record():
        make(root, {"a": b"new\n"})
        git(root, "commit", "-qam", "two")
    page = visit("review?step=s1")
    button(page, "Reject turn").click()
    expect(page.get_by_role("alert")).to_contain_text("HEAD")
    assert (root / "a").read_bytes() == b"new\n"
    button(page, "Go on anyway").click()
    expect_hunks(page, "r")
    assert (root / "a").read_bytes() == b"old\n"


@pytest.mark.parametrize("view", ["review?step=s1", "review?by=claude:one", "review"])
def test_work_that_the_page_has_not_shown_is_not_rejected(changed, ws, root, visit, view):
    page = visit(view)
    with ws.record(step="s1"):
        make(root, {"unseen": b"x\n"})
    expect(page.get_by_role("link", name="There are newer changes")).to_be_visible()
    page.locator(".heading .danger").click()
    expect(page.get_by_role("alert")).to_contain_text("more changes since this page was drawn")
    assert contents(root) == {"a.py": TWO_HUNKS, "b.txt": b"new\n", "unseen": b"x\n"}


def test_marks_survive_a_restart_and_go_when_the_lines_change_again(changed, ws, root, visit):
    page = visit("review?step=s1")
    button(page, "Keep all").click()
    expect(page.get_by_text("2 of 2 reviewed")).to_be_visible()
    turn(ws, "Again", {"a.py": edited(at10="ten", at60="again")})
    visit("review?by=claude:one", restart=True)
    expect_hunks(page, "k-")
    expect(page.get_by_text("1 of 2 reviewed")).to_be_visible()
    button(file_in(page, "a.py"), "Keep hunk").first.click()
    expect_hunks(page, "--")
    assert contents(root) == {"a.py": edited(at10="ten", at60="again"), "b.txt": b"new\n"}


@pytest.mark.parametrize("view", ["review?by=claude:one", "review?from=s1^&to=s2", "review"])
def test_the_net_change_of_several_turns_is_rejected_by_hunk_or_whole(changed, ws, root, visit, view):
    turn(ws, "Again", {"a.py": edited(at10="ten", at60="again", at90="ninety")})
    page = visit(view)
    button(file_in(page, "a.py"), "Reject hunk").first.click()
    expect_hunks(page, "r--")
    # Both turns wrote this one.
    button(file_in(page, "a.py"), "Reject hunk").first.click()
    expect_hunks(page, "rr-")
    assert contents(root)["a.py"] == edited(at90="ninety")
    assert {step.kind for step in ws.steps(since="s2")} == {StepKind.UNDO}

    button(page, "Reject all").click()
    expect_hunks(page, "rrr")
    assert contents(root) == {"a.py": ORIGINAL}
    button(page, "Take back").click()
    expect_hunks(page, "rr-")
    assert contents(root) == {"a.py": edited(at90="ninety"), "b.txt": b"new\n"}


def test_a_hunk_is_found_in_its_turn_although_lines_have_moved_and_repeat(ws, root, visit):
    block = b"a\nb\nc\nd\n%s\ne\nf\ng\nh\n"
    make(root, {"a.py": ORIGINAL + block % b"old" * 2})
    turn(ws, "Both", {"a.py": ORIGINAL + block % b"new" * 2})
    turn(ws, "Push them down", {"a.py": b"top\n" * 9 + ORIGINAL + block % b"new" * 2})
    page = visit("review?by=claude:one")
    button(file_in(page, "a.py"), "Reject hunk").nth(1).click()
    expect_hunks(page, "-r-")
    assert contents(root) == {"a.py": b"top\n" * 9 + ORIGINAL + block % b"old" + block % b"new"}


def test_a_hunk_that_no_turn_wrote_is_rejected_only_while_its_lines_are_as_shown(changed, root, visit):
    make(root, {"a.py": edited(at10="ten", at30="outside", at60="sixty", at90="outside")})
    page = visit("review")
    expect_hunks(page, "----")
    make(root, {"a.py": edited(at10="ten", at30="outside", at60="sixty", at90="newer")})
    button(file_in(page, "a.py"), "Reject hunk").nth(3).click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was changed")
    button(file_in(page, "a.py"), "Reject hunk").nth(1).click()
    expect_hunks(page, "-r--")
    assert contents(root)["a.py"] == edited(at10="ten", at60="sixty", at90="newer")


def test_a_range_that_conflicts_in_an_older_turn_changes_nothing(changed, ws, root, visit):
    turn(ws, "More", {"c": b"c\n"})
    make(root, {"a.py": edited(at10="mine", at60="sixty")})
    before = contents(root)
    page = visit("review?from=s1^&to=s2")
    button(page, "Reject all").click()
    expect(page.get_by_role("alert")).to_contain_text("a.py")
    assert contents(root) == before


def test_finishing_a_review_leaves_only_what_comes_after_it(changed, ws, visit):
    page = visit("review")
    turn(ws, "Unseen", {"c": b"c\n"})
    button(page, "Finish review").click()
    expect(page.get_by_role("alert")).to_contain_text("more changes")
    button(page, "Reload").click()
    expect(page.locator(".file h2")).to_have_text(["a.py", "b.txt", "c"])
    button(page, "Finish review").click()
    expect(page.get_by_text("You have reviewed everything")).to_be_visible()
    turn(ws, "Later", {"d": b"d\n"})
    expect(page.locator(".file h2")).to_have_text(["d"])


def test_a_review_by_keyboard_alone(changed, root, visit):
    page = visit()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.get_by_text("0 of 2 reviewed")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.type("jajr")
    expect_hunks(page, "kr")
    assert contents(root)["a.py"] == edited(at10="ten")
    page.keyboard.type("unR")
    expect(page.locator("#t1")).to_have_attribute("data-state", "r")
    assert contents(root) == {"a.py": TWO_HUNKS}

    page.keyboard.type("keJJc")
    page.get_by_role("textbox", name="Comment").press_sequentially("jar")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".comment")).to_contain_text("jar")
    expect(button(page, "Comment on line 58")).to_be_focused()
    expect(page.get_by_text("value_30 = 30")).to_be_attached()
    page.keyboard.press("3")
    expect(page.get_by_role("link", name="a.py:58")).to_be_visible()


def test_a_hunk_that_another_tab_has_rejected_is_not_rejected_twice(ws, root, visit):
    make(root, {"a.py": ORIGINAL})
    turn(ws, "Cut the end", {"a.py": ORIGINAL.removesuffix(b"value_100 = 100\n")})
    page = visit("review")
    other = page.context.new_page()
    other.goto(page.url)
    button(other, "Reject hunk").click()
    expect_hunks(other, "r")
    button(page, "Reject hunk").click()
    expect(page.get_by_role("alert")).to_contain_text("changed or rejected since")
    assert contents(root) == {"a.py": ORIGINAL}


def test_a_renamed_file_is_rejected_with_what_was_done_under_its_old_names(changed, ws, root, visit):
    ws.move("a.py", "between.py")
    turn(ws, "Between", {"between.py": edited(at10="ten", at30="thirty", at60="sixty")})
    turn(ws, "Unrelated", {"b.txt": b"newer\n"})
    last = ws.move("between.py", "c.py").step
    page = visit(f"review?from=s1^&to={last}")
    button(file_in(page, "c.py"), "Reject file").click()
    expect(page.locator(".toast")).to_contain_text("Rejected c.py")
    assert contents(root) == {"a.py": ORIGINAL, "b.txt": b"newer\n"}
    button(page.locator(".toast"), "Take back").click()
    expect(page.locator(".toast")).to_contain_text("Taken back")
    assert contents(root) == {"c.py": edited(at10="ten", at30="thirty", at60="sixty"), "b.txt": b"newer\n"}


def test_a_range_does_not_reject_what_its_turn_did_afterwards(ws, root, visit):
    make(root, {"a.py": ORIGINAL})
    with ws.record(author="claude:one"):
        make(root, {"a.py": edited(at10="ten"), "b.txt": b"new\n"})
        ws.checkpoint("middle")
        make(root, {"a.py": TWO_HUNKS})
    page = visit("review?from=s1^&to=middle")
    button(page, "Reject all").click()
    expect(page.get_by_role("alert")).to_contain_text("went on after this range")
    button(file_in(page, "b.txt"), "Reject file").click()
    expect(page.locator("#t1")).to_have_attribute("data-state", "r")
    assert contents(root) == {"a.py": TWO_HUNKS}


@pytest.mark.parametrize("view", ["review", "review?from=s1^&to=end"])
def test_an_outside_change_that_stays_is_not_shown_as_rejected(changed, ws, root, visit, view):
    make(root, {"a.py": edited(at10="ten", at30="mine", at60="sixty")})
    ws.checkpoint("end")
    page = visit(view)
    button(file_in(page, "a.py"), "Reject file").click()
    expect(page.locator(".toast")).to_contain_text("Some changes stay in a.py")
    expect_hunks(page, "r-r")
    assert contents(root)["a.py"] == edited(at30="mine")


def test_files_that_the_filter_hides_are_not_rejected(changed, root, visit):
    page = visit("review?step=s1")
    page.get_by_label("Filter files").fill("b.txt")
    button(page, "Reject turn").click()
    expect(page.get_by_role("alert")).to_contain_text("the filter hides")
    assert contents(root) == {"a.py": TWO_HUNKS, "b.txt": b"new\n"}


def test_the_second_click_of_a_double_click_does_not_reverse_the_first(changed, root, visit):
    page = visit("review?step=s1")
    posts = []
    page.on("request", lambda sent: sent.method == "POST" and posts.append(sent.url.rpartition("/")[2]))
    button(file_in(page, "a.py"), "Keep hunk").first.click()
    expect_hunks(page, "k-")
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    button(file_in(page, "a.py"), "Reject hunk").nth(1).click()
    expect_hunks(page, "kr")
    assert posts == ["keep", "reject"]


def hold_next_answer(page, pattern):
    """Let the server answer the next request that matches, and return a function that passes that answer on."""
    held = []

    def hold(route):
        held.append((route, route.fetch()))
        page.evaluate("document.documentElement.dataset.held = 'yes'")

    def release():
        route, response = held[0]
        route.fulfill(response=response)

    page.route(pattern, hold, times=1)
    return release


def wait_until_held(page):
    expect(page.locator("html")).to_have_attribute("data-held", "yes")


def test_a_diff_that_arrives_late_does_not_hide_a_decision(changed, visit):
    page = visit()
    release = hold_next_answer(page, "**/reviews/*/1/diff*")
    visit("review?step=s1")
    wait_until_held(page)
    expect(page.locator("#totals")).not_to_be_empty()
    button(page, "Keep all").click()
    expect(page.locator("#t1")).to_have_attribute("data-state", "k")
    release()
    expect(page.locator("#f1 .hunk")).to_have_attribute("data-state", "k")


def test_the_answer_to_a_decision_that_arrives_late_does_not_hide_a_newer_one(changed, visit):
    page = visit("review?step=s1")
    release = hold_next_answer(page, "**/keep")
    first = button(file_in(page, "a.py"), "Keep hunk").first
    first.click()
    wait_until_held(page)
    button(file_in(page, "a.py"), "Keep hunk").nth(1).click()
    expect_hunks(page, "kk")
    release()
    expect(first).not_to_have_attribute("aria-busy", "true")
    expect_hunks(page, "kk")


def test_a_pull_is_reviewed_and_rejected_like_a_turn(ws, root, tmp_path, visit):
    make(root, {"a.py": ORIGINAL})
    ws.push(tmp_path / "remote")
    with Workspace.clone(tmp_path / "remote", tmp_path / "other") as other:
        turn(other, "Change things", {"a.py": TWO_HUNKS})
        make(other.root, {"b.txt": b"outside\n"})
        other.push()
    ws.pull()
    expect(visit().get_by_text("pull from main")).to_be_visible()

    page = visit("review?step=s2")
    button(file_in(page, "a.py"), "Reject hunk").first.click()
    expect_hunks(page, "r-")
    button(page, "Reject all").click()
    expect(page.locator("#t1")).to_have_attribute("data-state", "r")
    assert contents(root) == {"a.py": ORIGINAL}
    expect_hunks(visit("review?step=s1"), "uu")
