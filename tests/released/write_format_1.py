"""How `format_1` was made, with release 0.1: `python write_format_1.py DIRECTORY`. What is released never changes."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from treehold import Edit, Workspace


def fill(ws, root):
    ws.apply(
        [
            Edit.write_bytes(".gitignore", b".env\nbuild/\n"),
            Edit.write_bytes(".env", b"KEY=1\n"),
            Edit.write_bytes("build/out", b"\0"),
            Edit.write_bytes("src/a.py", b"one\r\ntwo\r\nthree\r\nfour\r\n"),
            Edit.write_bytes("src/AGENTS.md", b"Use tabs.\n"),
            Edit.write_bytes(os.fsdecode(b"caf\xe9"), b"caf\xe9"),
            Edit.write_bytes("large", b"\0" * 5_000_000),
            Edit.chmod("src/a.py", 0o755),
            Edit.symlink("link", "src/a.py"),
        ]
    )
    ws.checkpoint("start")
    draft, disputed = ws.begin("feature"), ws.begin("disputed")
    draft.replace("src/a.py", "four", "FOUR"), draft.move("link", "moved")
    disputed.replace("src/a.py", "one", "uno")
    with ws.record(author="agent", label="a command"):
        (root / "src/a.py").write_bytes(b"ONE\r\ntwo\r\nthree\r\nfour\r\n")
        (root / "large").unlink()
        (root / ".env").write_bytes(b"KEY=2\n")
    disputed.rebase()
    ws.write_text("regretted", "x"), ws.undo()
    conversation = ws.conversation("chat")
    conversation.baseline(), conversation.at(3), conversation.touch("src/a.py"), conversation.update()
    ws.acting(conversation=conversation).write_text("notes", "by the model\n")
    ws.checkpoint("end")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (root := Path(scratch, "project")).mkdir()
        with Workspace.open(root, store=Path(scratch, "store")) as ws:
            fill(ws, root)
        os.makedirs(sys.argv[1])
        shutil.copy(Path(scratch, "store/store.db"), sys.argv[1])
