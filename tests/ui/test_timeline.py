from playwright.sync_api import expect

from treehold import Workspace, store_for

from support.agents import Agent, steps
from support.processes import cli
from support.reviews import button, turn
from support.trees import make


def titles(page):
    return page.locator(".entry .title")


def test_without_history_it_says_how_to_start_and_then_fills_in(root, visit):
    page = visit()
    expect(page.get_by_text("treehold install")).to_be_visible()
    for section in ("Review", "Comments", "Files", "Drafts", "Health"):
        page.get_by_role("navigation").get_by_role("link", name=section).click()
    expect(page.get_by_text("None has hooks for this directory")).to_be_visible()
    assert not store_for(root).exists()

    visit()
    cli(root, "run", "--", "touch", "a")
    expect(titles(page)).to_have_text(["touch a"])


def test_it_lists_every_kind_newest_first_and_filters(ws, root, visit):
    turn(ws, "Add the parser", {"src/parser.py": b"def parse():\n    pass\n"})
    ws.checkpoint("works")
    make(root, {"notes.txt": b"mine\n"})
    turn(ws, "Only look", {})
    turn(ws, "Write docs", {"docs/a.md": b"needle\n"}, author="codex:two")
    page = visit()
    expect(titles(page)).to_have_text(
        ["Write docs", "Outside any turn", "Checkpoint: works", "Add the parser"]
    )
    expect(page.locator("[data-row=s1] .counts")).to_have_text("+2 \N{MINUS SIGN}0")

    for label, value, found in [("Agent", "codex", "Write docs"), ("Path", "src", "Add the parser")]:
        page.get_by_label(label, exact=True).fill(value)
        page.keyboard.press("Enter")
        expect(titles(page)).to_have_text([found])
        page.get_by_role("link", name="Clear").click()
        expect(titles(page)).to_have_count(4)
    page.get_by_label("Text").fill("PARSER")
    button(page, "Filter").click()
    expect(titles(page)).to_have_text(["Add the parser"])
    page.get_by_label("Text").fill("needle")
    page.get_by_label("Where to search").select_option("changes")
    button(page, "Filter").click()
    expect(titles(page)).to_have_text(["Write docs"])
    page.go_back()
    expect(titles(page)).to_have_text(["Add the parser"])

    visit().get_by_role("link", name="Outside any turn").click()
    expect(page.locator(".add")).to_have_text(["mine"])


def test_losses_and_uncertain_steps_stand_out(root, visit):
    make(root, {"big.bin": b"x" * 100})
    with Workspace.open(root, max_file_size=10) as ws:
        with ws.record(label="Clean up"):
            (root / "big.bin").unlink()
        with ws.record(label="Interrupted") as step:
            make(root, {"a": b"a\n"})
            ws.abandon(step)
    page = visit()
    expect(page.locator(".entry.has-loss")).to_contain_text("Lost, and never saved: big.bin")
    expect(page.locator(".entry.uncertain")).to_contain_text("Interrupted")
    page.get_by_role("link", name="Clean up").click()
    expect(page.locator(".notice.bad")).to_contain_text("big.bin")


def test_paging_shows_every_row_once(ws, root, visit):
    expected = []
    ws.diff(None, None)
    for number in range(95):
        if number % 10 == 5:
            make(root, {"mine": b"%d" % number})
            ws.diff(None, None)
            expected.append("Outside any turn")
        ws.write_text(f"{number}.txt", "x")
        expected.append(f"write_text {number}.txt")
    page = visit()
    assert titles(page).count() < 50
    while page.locator(".more").count():
        count = titles(page).count()
        page.keyboard.press("End")
        expect(titles(page)).not_to_have_count(count)
    expect(titles(page)).to_have_text(expected[::-1])


def test_it_follows_a_working_agent_without_moving_what_is_being_read(ws, root, visit):
    for number in range(3):
        turn(ws, f"Old {number}", {"a": b"%d\n" % number})
    page = visit()
    page.keyboard.press("j")
    page.keyboard.press("j")
    reading = page.get_by_role("link", name="Old 1")
    expect(reading).to_be_focused()
    top = reading.bounding_box()["y"]

    row = page.locator("[data-row=s4]")
    with ws.record(author="claude:one", label="New work"):
        expect(row).to_contain_text("working")
        make(root, {"b": b"1\n2\n"})
        expect(row).to_contain_text("+2")
    expect(row).not_to_contain_text("working")
    assert abs(reading.bounding_box()["y"] - top) <= 1
    expect(reading).to_be_focused()
    expect(button(page, "↑ 1 new")).to_be_visible()

    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Old 1")


def test_watching_gives_a_turn_nothing_that_the_person_typed_during_an_edit(root, visit):
    agent = Agent(root, "claude")
    agent.prompt("Write a")
    page = visit()
    with agent.tool("Write", file_path=str(root / "a")):
        make(root, {"a": b"agent\n", "b": b"mine\n"})
        expect(page.locator(".entry.outside")).to_contain_text("b")
    assert steps(root) == [("claude:one", "Write a", ["a"])]


def test_two_picked_turns_are_reviewed_as_a_range(ws, visit):
    for name in "abcd":
        turn(ws, name, {name: b"x\n"})
    page = visit()
    page.get_by_label("Pick s2").check()
    page.get_by_label("Pick s3").check()
    button(page, "Review the range").click()
    expect(page.locator(".file h2")).to_have_text(["b", "c"])


def test_a_wrong_address_and_a_stopped_server_are_explained(ws, visit, server):
    turn(ws, "a", {"a": b"x\n"})
    page = visit("review?step=s99")
    expect(page.get_by_role("alert")).to_contain_text("There is no step 's99'")
    page.get_by_role("link", name="Go to the timeline").click()
    expect(titles(page)).to_have_text(["a"])
    page.wait_for_load_state()
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Next and previous")
    page.keyboard.press("Escape")
    server()
    expect(page.get_by_role("alert")).to_contain_text("Run `treehold ui` again")
