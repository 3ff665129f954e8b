from playwright.sync_api import expect

from support.agents import Agent
from support.processes import cli, cli_json
from support.reviews import button, file_in, turn
from support.trees import make


def comment(section, line, text):
    button(section, f"Comment on {line}").click()
    section.get_by_role("textbox").fill(text)
    button(section, "Add comment").click()
    expect(section.locator(".comment", has_text=text)).to_be_visible()


def test_comments_are_copied_as_one_prompt_or_sent_to_their_conversations(root, visit):
    make(root, {"a.py": b"old = 0\n"})
    one, two = Agent(root, "claude", "one"), Agent(root, "claude", "two")
    one.prompt("hello")
    page = visit()
    one.turn("first", "echo 'new = 1' > a.py")
    two.turn("second", "echo 'other = 2' > b.py")
    expect(page.locator(".entry .title")).to_contain_text(["second", "first"])
    visit("review")
    comment(file_in(page, "a.py"), "line 1", "Name it <b>better</b>.")
    comment(file_in(page, "a.py"), "removed line 1", "Never mind.")
    comment(file_in(page, "b.py"), "line 1", "Why two?")

    visit("review", restart=True)
    expect(file_in(page, "a.py").locator(".comment p")).to_have_text(
        ["Never mind.", "Name it <b>better</b>."]
    )
    visit("comments")
    button(page, "Copy all as one prompt").click()
    expect(page.locator(".toast")).to_contain_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert "a.py:1\n> new = 1\nName it <b>better</b>." in copied
    assert "b.py:1\n> other = 2\nWhy two?" in copied

    button(page, "Send with the next prompt").first.click()
    expect(page.get_by_text("waiting for the next prompt")).to_have_count(2)
    button(page.locator(".comment", has_text="Never mind."), "Delete this comment").click()
    expect(page.get_by_text("waiting for the next prompt")).to_have_count(1)
    assert two.prompt("anything?") == ""
    told = one.prompt("go on")
    assert told.endswith("Please address these review comments.\n\na.py:1\n> new = 1\nName it <b>better</b>.")
    assert one.prompt("and on") == ""
    expect(visit("comments").get_by_text("delivered")).to_have_count(1)


def test_a_comment_reaches_an_agent_that_works_in_a_drafts_checkout(root, visit):
    agent = Agent(root, "claude", "one")
    cli(root, "draft", "new", "d")
    agent.fields["cwd"] = cli_json(root, "draft path", "d")["directory"]
    agent.turn("first", "echo 'new = 1' > a.py")
    page = visit("review?draft=d")
    comment(file_in(page, "a.py"), "line 1", "Why one?")
    button(visit("comments"), "Send with the next prompt").click()
    expect(page.get_by_text("waiting for the next prompt")).to_be_visible()
    told = agent.prompt("go on")
    assert "Why one?" in told
    # That is the user's own tree, in which this agent must not work.
    assert str(root) not in told


def test_leaving_a_half_written_comment_asks_first(ws, visit):
    turn(ws, "first", {"a.py": b"new = 1\n"})
    page = visit("review")
    button(page, "Comment on line 1").click()
    page.get_by_role("textbox", name="Comment").fill("Half")
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    asked.value.dismiss()
    expect(page.get_by_role("textbox", name="Comment")).to_have_value("Half")
