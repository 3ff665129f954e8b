"""The operations that the fault sweeps run. Between them they take every kind of action that a batch has."""

import contextlib
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from unittest import mock

from faults.calls import Disk
from faults.recording import RecordingTrial
from faults.trial import Trial

from treehold import Edit

from support.trees import DIRECTORY, Link, make

TREE = {
    ".gitignore": b"*.bin\n",
    "edited": b"one",
    "gone/deep/a": b"two",
    "link": Link("x"),
    "mode": b"three",
    "kind": b"four",
    "shut/a": b"five",
    "shut": (DIRECTORY, 0o555),
    "pkg/a": b"six",
    "pkg/x.bin": b"\0x",
    "pkg/y.bin": b"\0y",
}
EDITS = [
    Edit.write_text("edited", "new"),
    Edit.remove("gone", recursive=True),
    Edit.remove("link"),
    Edit.symlink("link", "y"),
    Edit.chmod("mode", 0o600),
    Edit.remove("kind"),
    Edit.write_text("kind/new/b", "newer"),
    Edit.chmod("kind/new", 0o555),
    Edit.move("pkg", "lib"),
    Edit.write_text("lib/a", "newest"),
]
MOVES = [
    Edit.move("edited", "spare"),
    Edit.move("mode", "edited"),
    Edit.move("spare", "mode"),
    Edit.move("kind", "made/kind"),
    Edit.move("pkg/x.bin", "made/x.bin"),
    Edit.move("gone/deep", "deep"),
    Edit.remove("gone"),
    Edit.move("pkg", "deep/pkg"),
    Edit.chmod("deep/pkg/a", 0o755),
    Edit.hardlink("twin", ".gitignore"),
]


@dataclass(frozen=True)
class Scenario:
    name: str
    run: Callable
    prepare: Callable = lambda root, ws: ws.checkpoint()
    """Given the root, which holds `tree`."""
    lead_in: Callable = lambda ws: None
    """It meets no fault, but what it leaves unsynced can be lost."""
    reverse: Callable = lambda ws: ws.undo()
    tree: dict = field(default_factory=TREE.copy)
    disk: Callable = Disk
    setting: Callable = lambda root: contextlib.nullcontext()
    """Given the root after `prepare`, a context in which the rest happens, such as a mount.

    It may give a function that restarts the machine, which is called after each crash.
    """
    is_batch: bool = True
    trial: type = Trial

    def __str__(self):
        return self.name


def _change(root):
    shutil.rmtree(root / "gone")
    (root / "link").unlink()
    (root / "kind").unlink()
    (root / "mode").chmod(0o600)
    (root / "pkg").rename(root / "lib")
    (root / "lib/y.bin").rename(root / "z.bin")
    make(root, dict.fromkeys(["edited", "kind/new/b", "shut/a", "lib/a"], b"new") | {"link": Link("y")})


def _checkpoint_and_change(root, ws):
    ws.checkpoint()
    _change(root)


def _record(root, ws):
    with ws.record():
        _change(root)


def _change_read_only(root, ws):
    ws.checkpoint()
    (root / "shut").chmod(0o755)
    (root / "shut/a").unlink()
    make(root, {"shut/new/b": b"new", "shut/new": (DIRECTORY, 0o555), "shut": (DIRECTORY, 0o555)})


def _draft(root, ws):
    ws.begin("draft").apply(EDITS)
    make(root, {"other": b"meanwhile"})


@contextlib.contextmanager
def _nothing_racily_clean(root):
    """Otherwise the clock would decide how many rows of a checkout's stat cache are written, and so how many calls."""
    with mock.patch("treehold._posix.filesystem._RACY_WINDOW_NS", 0):
        yield


def _checked_out_draft(root, ws):
    with ws.begin("draft").checkout():
        pass


def _step_in_a_checkout(root, ws):
    draft = ws.begin("draft")
    with draft.checkout() as directory, draft.record(label="command"):
        shutil.rmtree(directory / "gone")
        make(directory, {"edited": b"new", "pkg/new/b": b"new"})


def _rebasable_draft(root, ws):
    _step_in_a_checkout(root, ws)
    make(root, {"other": b"meanwhile"})
    ws.checkpoint()


def _discarded_draft(root, ws):
    _draft(root, ws)
    ws.resume("draft").discard()
    ws.checkpoint()


def _long_history(root, ws):
    ws.checkpoint("kept")
    for number in range(3):
        ws.write_bytes("edited", random.Random(number).randbytes(20_000))
        ws.checkpoint()
    ws.begin("draft").write_text("mode", "drafted")


def _partly_used_blocks(root, ws):
    """Leave a block with no member in use, one with a single member, and one with two."""
    for number, names in enumerate([["x/a", "y/a"], ["z/a", "edited"], ["mode", "kind", "edited"]]):
        make(root, {name: f"{name} {number}".encode() * 99 for name in names})
        ws.checkpoint()
    make(root, {"x/a": b"x", "y/a": b"y", "edited": b"last"})
    ws.checkpoint()


def _compact(ws):
    ws.compact(keep_latest=1, keep_steps=1, keep_days=0)


DATA_TREE = TREE | {
    ".gitignore": b"*.bin\nuploads/\n",
    "uploads/a": b"\0a",
    "uploads/deep/b": b"\0b",
}


def _record_protected(root, ws):
    with ws.record(label="command", protect=True):
        _change(root)
        shutil.rmtree(root / "uploads/deep")
        make(root, {"uploads/a": b"\0new", "uploads/c": b"\0c", "z.bin": b"\0z"})


def _protected_step_and_new_data(root, ws):
    with ws.record(protect=True):
        make(root, {"earlier": b"work", "uploads/earlier": b"\0work"})
    make(root, {"uploads/deep/unsaved": b"\0u"})


def _protected_history(root, ws):
    for number in range(3):
        with ws.record(protect=True):
            make(root, {"uploads/a": random.Random(number).randbytes(20_000)})


APPLY = Scenario("apply", lambda ws: ws.apply(EDITS))
UNDO = Scenario("undo", lambda ws: ws.undo(), _record, reverse=lambda ws: ws.redo())
EDIT = Scenario("edit", lambda ws: ws.write_text("pkg/a", "new"))
MOVING = Scenario("moves", lambda ws: ws.apply(MOVES))
MOVE_AFTER_EDIT = Scenario("move-after-edit", lambda ws: ws.move("pkg", "lib"), lead_in=EDIT.run)
READ_ONLY = Scenario("read-only", lambda ws: ws.restore("c1"), _change_read_only)
BATCHES = [
    APPLY,
    EDIT,
    Scenario("create", lambda ws: ws.write_text("pkg/new/b", "new")),
    MOVING,
    MOVE_AFTER_EDIT,
    Scenario("restore", lambda ws: ws.restore("c1"), _checkpoint_and_change),
    UNDO,
    replace(UNDO, name="undo-without-exchange", disk=partial(Disk, can_exchange=False)),
    replace(UNDO, name="undo-protected", prepare=_record_protected, tree=DATA_TREE),
    Scenario("commit", lambda ws: ws.resume("draft").commit(), _draft),
]
CHECKPOINT = Scenario(
    "checkpoint",
    lambda ws: ws.checkpoint(),
    _checkpoint_and_change,
    reverse=lambda ws: None,
    is_batch=False,
)
RECORDING = Scenario(
    "record-protected",
    lambda ws: _record_protected(Path(ws.root), ws),
    _protected_step_and_new_data,
    tree=DATA_TREE,
    trial=RecordingTrial,
)
IN_A_DRAFT = replace(CHECKPOINT, name="draft-edit", run=lambda ws: ws.resume("draft").apply(EDITS[:7]))
IN_A_CHECKOUT = replace(
    IN_A_DRAFT, setting=_nothing_racily_clean, lead_in=lambda ws: ws.resume("draft").status()
)
SCENARIOS = [
    *BATCHES,
    replace(IN_A_DRAFT, prepare=lambda root, ws: ws.begin("draft")),
    replace(IN_A_CHECKOUT, name="checkout-edit", prepare=_checked_out_draft),
    replace(
        IN_A_CHECKOUT,
        name="checkout-undo",
        run=lambda ws: ws.resume("draft").undo(),
        prepare=_step_in_a_checkout,
    ),
    replace(
        IN_A_CHECKOUT,
        name="checkout-rebase",
        run=lambda ws: ws.resume("draft").rebase(),
        prepare=_rebasable_draft,
    ),
    replace(IN_A_DRAFT, name="undiscard", run=lambda ws: ws.undiscard("draft"), prepare=_discarded_draft),
    RECORDING,
    CHECKPOINT,
    replace(CHECKPOINT, name="first-checkpoint", prepare=lambda root, ws: None),
    replace(CHECKPOINT, name="compact", run=_compact, prepare=_long_history),
    replace(CHECKPOINT, name="compact-blocks", run=_compact, prepare=_partly_used_blocks),
    replace(CHECKPOINT, name="compact-protected", run=_compact, prepare=_protected_history, tree=DATA_TREE),
]
