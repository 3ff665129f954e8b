"""How `format_1_package` was made, with release 0.1: `python write_format_1_package.py DIRECTORY`.

That release read no ignore file outside the root, so the store covers files that git ignores.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from treehold import Workspace

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "package")
        root.mkdir()
        with Workspace.open(root, store=Path(scratch, "store")) as ws:
            (root / "a.py").write_bytes(b"1\n")
            ws.checkpoint("without")
            for directory in (".idea", "node_modules"):
                (root / directory).mkdir()
                (root / directory / "x").write_bytes(b"\0old")
            (root / ".envrc").write_bytes(b"TOKEN=old\n")
            ws.checkpoint("with")
            with ws.record(author="agent"):
                (root / "a.py").write_bytes(b"2\n")
        os.makedirs(sys.argv[1])
        shutil.copy(Path(scratch, "store/store.db"), sys.argv[1])
