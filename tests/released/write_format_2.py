"""How `format_2` was made, with release 0.2: `python write_format_2.py DIRECTORY`. What is released never changes.

It holds one workspace three times: as a store, on a remote, and on a remote with a key.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from treehold import Edit, Remote, Workspace
from treehold.tools import Toolbox

KEY = "the key of the released remote"
LINES = [b"line %d\r\n" % number for number in range(1, 41)]
LARGE = b"".join(b"%d\n" % (number * number) for number in range(4000)) * 80
"""It is long enough to be cut into chunks."""
CONSTANT = {
    ".gitignore": b".env\nuploads/\n",
    "src/AGENTS.md": b"Use tabs.\n",
    os.fsdecode(b"caf\xe9"): b"caf\xe9",
} | {f"small/{number}": b"These share a block: %d\n" % number for number in range(400)}
"""They are enough to need an index file on a remote."""


def source(**replaced):
    """Return the content of `src/a.py`, with `first`, `middle` or `last` in place of a line."""
    lines = list(LINES)
    for place, index in {"first": 0, "middle": 20, "last": -1}.items():
        if place in replaced:
            lines[index] = replaced[place] + b"\r\n"
    return b"".join(lines)


def fill(ws, root, url, key):
    ws.apply(
        [
            *(Edit.write_bytes(path, data) for path, data in CONSTANT.items()),
            Edit.write_bytes(".env", b"KEY=1\n"),
            Edit.write_bytes("src/a.py", source()),
            Edit.chmod("src/a.py", 0o755),
            Edit.write_bytes("large", LARGE),
            Edit.symlink("link", "src/a.py"),
        ],
        label="set up",
    )
    (root / "uploads").mkdir()
    (root / "uploads/photo").write_bytes(b"\0photo")
    ws.checkpoint("start")
    ws.push(url, key=key)
    Remote(url, key=key).fork("main", "at-start")

    with Workspace.clone(url, root.with_name("other"), key=key, store=root.with_name("other store")) as other:
        other.acting(author="elsewhere").write_bytes("pulled", b"from another machine\n")
        other.push(key=key)
    ws.pull(key=key, full=True)

    disputed = ws.begin("disputed")
    disputed.write_bytes("src/a.py", source(first=b"disputed"))

    with ws.record(author="agent", label="a turn", protect=True) as turn:
        (root / "src/a.py").write_bytes(source(first=b"kept", last=b"rejected"))
        (root / "large").write_bytes(b"!" + LARGE)
        (root / "uploads/photo").unlink()
        (root / ".env").write_bytes(b"KEY=2\n")
    rejected = [hunk.id for hunk in turn.hunks if "+rejected" in hunk.text]
    ws.undo(turn, hunks=rejected)
    disputed.rebase()

    merged = ws.begin("merged")
    merged.acting(author="worker").write_bytes("src/a.py", source(first=b"kept", middle=b"merged"))
    merged.commit()

    feature = ws.begin("feature")
    feature.write_bytes("feature", b"good\n")
    feature.fork("forked").move("link", "moved")
    feature.write_bytes("feature", b"bad\n")

    discarded = ws.begin("discarded")
    discarded.write_bytes("regretted", b"x")
    discarded.discard()

    conversation = ws.conversation("chat")
    conversation.baseline()
    conversation.at(3)
    toolbox = Toolbox(ws, conversation=conversation)
    toolbox.call("workspace_read", {"path": "src/a.py"})
    conversation.update()
    ws.acting(conversation=conversation).write_bytes("notes", b"by the model\n")
    ws.checkpoint("end")
    ws.push(key=key)


def write(directory, remote_name, key):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "project")
        root.mkdir()
        with Workspace.open(root, store=Path(scratch, "store")) as ws:
            fill(ws, root, Path(scratch, "remote"), key)
        shutil.copytree(Path(scratch, "remote"), directory / remote_name)
        if key is None:
            os.mkdir(directory / "store")
            shutil.copy(Path(scratch, "store/store.db"), directory / "store")


if __name__ == "__main__":
    write(Path(sys.argv[1]), "remote", None)
    write(Path(sys.argv[1]), "encrypted_remote", KEY)
