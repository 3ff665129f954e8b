"""A wrong option is refused with a message that names it and says what it must be."""

import pytest

from treehold import InvalidArgumentError, Limits, Watch, Workspace

WRONG = {
    "ignore": ("a list of patterns, one line each", ["*.log", ["a\nb"], [1], {"a"}, ["\ud800"], None]),
    "gitignore": ("true or false", [1, "true", None]),
    "max_file_size": ("a whole number, 0 or more", [-1, 1.5, True, "1", 1 << 62]),
    "walk_cap": ("a whole number, 1 or more", [0, True, 2.0, None]),
    "watch": ("one of never, after-action, always", ["allways", True, None]),
    "recording": ("one of full, paths, off", ["none", 0]),
    "author": ("a string that is not empty", ["", b"me", 1]),
    "poll_interval": ("a number of seconds, above 0", [0, -1, float("nan"), float("inf"), True, "1"]),
    "authorizer": ("Rules or Approvals", ["allow", []]),
    "limits": ("Limits, or a list of them", [1, [None]]),
    "progress": ("a function", ["yes"]),
}


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name in WRONG for value in WRONG[name][1]], ids=ascii
)
def test_a_wrong_value_is_named(name, value):
    with pytest.raises(InvalidArgumentError) as caught:
        Workspace(**{name: value})
    assert caught.value.message.startswith(name)
    assert caught.value.message.endswith(f" must be {WRONG[name][0]}, not {value!r}.")


@pytest.mark.parametrize(
    "options",
    [
        {"ignore": ("caf\udce9", "é"), "unignore": [], "max_file_size": None},
        {"author": "caf\udce9", "watch": Watch.NEVER, "poll_interval": 2, "walk_cap": 1 << 70},
        {"author": None, "authorizer": None, "progress": None, "limits": (Limits(max_entries=1),)},
    ],
    ids=ascii,
)
def test_unusual_values_that_are_right_pass(options):
    with Workspace(**options) as ws:
        assert ws.write_text("a", "1").paths == ["a"]
