"""Names, contents and labels never act as terminal escapes or markup."""

import re

import pytest

from support.processes import on_a_terminal
from support.trees import make

EVIL = "\x1b]0;t\x07\x1b[2J\x9b2J\u202e[/bold][link=x]\r{0}%s".replace("/", "\\")
OUR_COLOURS = re.compile(rb"\x1b\[\d+m")


@pytest.mark.slow
def test_no_command_passes_them_on(root):
    name = f"{EVIL}/{EVIL}.txt"
    make(root, {name: f"one {EVIL}\n".encode(), f"{EVIL}/AGENTS.md": EVIL.encode(), ".gitignore": b"*.o\n"})
    make(
        root, {f"{EVIL}.o": b"\0", "patch": f"--- a/{EVIL}\n+++ b/{EVIL}\n@@ -1 +1 @@\n-{EVIL}\n+\n".encode()}
    )
    change = "--", "sh", "-c", 'printf "%s\\n" "$2" > "$1"', "-", name
    for command in [
        ("checkpoint", EVIL),
        ("draft", "new", "d"),
        ("run", "--draft", "d", *change, f"draft {EVIL}"),
        ("run", "--author", EVIL, *change, f"two {EVIL}"),
        *(("draft", verb, "d") for verb in ("commit", "status", "diff", "rebase")),
        ("log",),
        ("status",),
        ("diff",),
        ("diff", "--stat"),
        ("show", "c1", name),
        ("show", "c1", f"missing{EVIL}"),
        ("glob", "**"),
        ("grep", "-C", "1", "two"),
        ("instructions", name),
        ("replace", "--dry-run", "two", "three"),
        ("apply", "patch"),
        ("undo",),
        ("redo",),
        ("restore", EVIL),
        ("log", EVIL),
        ("log", f"--{EVIL}"),
        (EVIL,),
        ("-C", EVIL, "checkpoint"),
        ("stores",),
    ]:
        shown = OUR_COLOURS.sub(b"", on_a_terminal(root, *command)).decode().replace("\r\n", "\n")
        assert shown, command
        assert "Traceback" not in shown, command
        assert not set(shown) & set("\x1b\x07\x9b\u202e\r"), command
