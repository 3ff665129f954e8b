from treehold import store_for
from treehold._agents.outbox import is_waiting, send_message, withdraw_message

from support.agents import Agent


def test_a_message_reaches_the_next_prompt_of_its_own_conversation_once(root):
    one, other = Agent(root, "claude", "one"), Agent(root, "claude", "../other")
    one.turn("write", "echo a > a")
    store = store_for(root)
    first = send_message(store, "claude:one", "Rename it.")
    withdraw_message(store, send_message(store, "claude:one", "Never mind."))
    send_message(store, "claude:one", "Then tést it.")

    assert other.prompt("hello") == ""
    assert is_waiting(store, first)
    assert one.prompt("go on") == "Rename it.\n\nThen tést it."
    assert not is_waiting(store, first)
    assert one.prompt("and again") == ""
