"""Everything at once, against a dictionary, on every backend. `SEEDS` makes the run longer."""

import contextlib
import os
import random
import stat
from typing import NamedTuple

import pytest

from treehold import (
    ConflictError,
    Kind,
    LocalFileSystem,
    MemoryFileSystem,
    OverlayFileSystem,
    Remote,
    TreeholdError,
    Workspace,
)

from support.model import FOLDER, RefusedError, as_edit, carried_over, changed, edited, related

TOPS = "p", "q"
OPERATIONS = ["write_bytes"] * 4 + ["append_bytes", "mkdir", "remove", "move", "move", "copy", "chmod"]


def seen_through(handle, **at):
    """Return the model's form of the tree that a workspace or a transaction shows."""
    entries = (each for each in handle.tree(**at) if "/" in each.path)
    found = {
        each.path: (handle.read_bytes(each.path, **at) if each.kind is Kind.FILE else None, each.mode)
        for each in entries
    }
    return found | dict.fromkeys(TOPS, FOLDER)


class Draft(NamedTuple):
    base: dict
    version: int
    trees: list
    """What it held at first, and then after each of its steps that is in effect."""
    steps: list
    """The ids of those steps."""


class Machine:
    """Does random things to a workspace and to a dictionary, `tree`, and checks that they agree.

    `backends` gives the backend of each top directory, and that directory's path in it.
    """

    def __init__(self, rng, backends, open_workspace):
        self.rng = rng
        self.backends = backends
        self.open_workspace = open_workspace
        self.ws = open_workspace()
        self.tree = dict.fromkeys(TOPS, FOLDER)
        self.checkpoints = {}
        self.steps = {}
        self.drafts = {}
        self.versions = []
        """For each change of the tree, the paths that it changed."""

    def on_the_backend(self):
        """Return the model's form of the tree, read without the workspace."""
        found = dict.fromkeys(TOPS, FOLDER)
        waiting = [(top, backend, inner) for top, (backend, inner) in self.backends.items()]
        for path, backend, inner in waiting:
            for name, entry in backend.scan(inner).items():
                backend_path = os.path.normpath(f"{inner}/{name}")
                data = None
                if stat.S_ISDIR(entry.mode):
                    waiting.append((f"{path}/{name}", backend, backend_path))
                else:
                    data = backend.read(backend_path, 0, entry.size + 1)
                found[f"{path}/{name}"] = data, stat.S_IMODE(entry.mode)
        return found

    def path(self, tree=()):
        """Return a random path, usually one that is in `tree`."""
        present = [path for path in tree if "/" in path]
        if present and self.rng.random() < 0.7:
            return self.rng.choice(sorted(present))
        return "/".join([self.rng.choice(TOPS), *self.rng.choices("abc", k=self.rng.randint(1, 3))])

    def content(self):
        """Return new content. It is binary, so that no line merge can blend two."""
        return b"\0" + self.rng.randbytes(6).hex().encode()

    def become(self, tree, step=None):
        """Make this the expected tree, and remember the step that led to it."""
        self.versions.append(changed(self.tree, tree))
        if step is not None and self.versions[-1]:
            self.steps[step.id] = self.tree, tree, len(self.versions)
        self.tree = tree

    def batch(self, handle, tree):
        """Apply some random edits, and return the tree after them and their step."""
        edits = []
        after = tree
        with contextlib.suppress(RefusedError):
            for op in self.rng.choices(OPERATIONS, k=self.rng.randint(1, 3)):
                path = self.path(() if op in ("mkdir", "write_bytes") and self.rng.random() < 0.7 else after)
                others = {"chmod": self.rng.choice([0o700, 0o750]), "move": self.path(), "copy": self.path()}
                argument = others.get(op, self.content())
                edits.append(as_edit(op, path, argument))
                after = edited(after, op, path, argument)
            result = handle.apply(edits)
            return after, result.step or result.draft_step
        with pytest.raises(TreeholdError):
            handle.apply(edits)
        return tree, None

    def merged(self, action, old, new, version):
        """Run an undo or a commit that takes `old` to `new`, and return whether it succeeded.

        The result is checked exactly, unless the tree has changed nearby since `version`. Then it must either
        conflict or lose no content that came meanwhile.
        """
        since = set().union(*self.versions[version:])
        if not related(changed(old, new), since):
            self.become(carried_over(self.tree, old, new), action().step)
            return True
        try:
            step = action().step
        except ConflictError:
            return False
        now = self.on_the_backend()
        newer = {data for data, _ in self.tree.values()} - {data for data, _ in old.values()}
        assert newer - {None} <= {data for data, _ in now.values()}
        self.become(now, step)
        return True

    def do_edit(self):
        self.become(*self.batch(self.ws, self.tree))

    def do_outside(self):
        path = self.path(self.tree)
        top, _, rest = path.partition("/")
        backend, inner = self.backends[top]
        backend_path = os.path.normpath(f"{inner}/{rest}")
        data = self.content()
        if self.tree.get(path, FOLDER)[0] is not None:
            backend.remove(backend_path)
            self.become(edited(self.tree, "remove", path, None))
        is_free = path not in self.tree and self.tree.get(os.path.dirname(path), (b"",))[0] is None
        if is_free and self.rng.random() < 0.8:
            backend.create(backend_path, [data], 0o644)
            self.become(edited(self.tree, "write_bytes", path, data))

    def do_checkpoint(self):
        self.checkpoints[self.ws.checkpoint().id] = self.tree

    def do_restore(self):
        if self.checkpoints:
            id, tree = self.rng.choice(list(self.checkpoints.items()))
            assert seen_through(self.ws, at=id) == tree
            self.become(tree, self.ws.restore(id).step)

    def do_undo(self):
        if self.steps:
            step = self.rng.choice(list(self.steps)[-3:])
            before, after, version = self.steps.pop(step)
            self.merged(lambda: self.ws.undo(step), after, before, version)
            self.steps = {each: value for each, value in self.steps.items() if value[2] < version}

    def do_draft(self):
        name = self.rng.choice("xy")
        if name not in self.drafts:
            self.begin(name)
        draft = self.drafts[name]
        tx = self.ws.resume(name)
        tree, step = self.batch(tx, draft.trees[-1])
        assert seen_through(tx) == tree
        if step is not None:
            draft.trees.append(tree)
            draft.steps.append(step.id)

    def begin(self, name):
        """Begin a draft or fork the other one, and perhaps give it a checkout."""
        if self.drafts and self.rng.random() < 0.5:
            ((other, draft),) = self.drafts.items()
            tx = self.ws.resume(other).fork(name)
            self.drafts[name] = draft._replace(trees=draft.trees[:], steps=draft.steps[:])
        else:
            tx = self.ws.begin(name)
            self.drafts[name] = Draft(self.tree, len(self.versions), [self.tree], [])
        if self.rng.random() < 0.4:
            with tx.checkout():
                pass

    def do_draft_command(self):
        """Have another program rewrite or delete a file in a checkout, during a recording."""
        for name, draft in self.drafts.items():
            tx = self.ws.resume(name)
            path = self.path(draft.trees[-1])
            if tx.directory is None or draft.trees[-1].get(path, FOLDER)[0] is None:
                continue
            data = self.rng.choice([None, self.content()])
            with tx.record() as step:
                if data is None:
                    (tx.directory / path).unlink()
                else:
                    (tx.directory / path).write_bytes(data)
            draft.trees.append(edited(draft.trees[-1], "write_bytes" if data else "remove", path, data))
            draft.steps.append(step.id)

    def do_draft_undo(self):
        if self.drafts:
            name, draft = self.rng.choice(list(self.drafts.items()))
            tx = self.ws.resume(name)
            assert [step.id for step in tx.undo().reverted] == draft.steps[-1:]
            if draft.steps:
                assert seen_through(tx) == draft.trees[-2]
                if self.rng.random() < 0.3:
                    tx.redo()
                else:
                    draft.trees.pop()
                    draft.steps.pop()
            assert seen_through(tx) == draft.trees[-1]

    def do_undiscard(self):
        if self.drafts:
            name = self.rng.choice(list(self.drafts))
            self.ws.resume(name).discard()
            assert seen_through(self.ws.undiscard(name)) == self.drafts[name].trees[-1]

    def do_commit(self):
        if self.drafts:
            name = self.rng.choice(list(self.drafts))
            draft = self.drafts.pop(name)
            tx = self.ws.resume(name)
            assert all(
                seen_through(tx, at=step) == tree
                for step, tree in zip(draft.steps, draft.trees[1:], strict=True)
            )
            if not self.merged(tx.commit, draft.base, draft.trees[-1], draft.version):
                assert seen_through(tx) == draft.trees[-1]
                tx.discard()
            elif tx.result.step is not None:
                assert set(draft.steps) <= {step.id for step in self.ws.steps(under=tx.result.step)}

    def do_compact(self):
        dropped = self.ws.compact(keep_latest=self.rng.randint(1, 4), keep_steps=3, keep_days=0)
        self.checkpoints = {
            id: tree for id, tree in self.checkpoints.items() if id not in dropped.checkpoints
        }
        self.steps = {id: value for id, value in self.steps.items() if id not in dropped.steps}

    def do_reopen(self):
        self.ws.close()
        self.ws = self.open_workspace()

    def run(self, count, reopen_weight=1):
        weights = {"edit": 8, "outside": 4, "checkpoint": 2, "undo": 4, "draft": 6, "commit": 2}
        weights |= {"draft_command": 2, "draft_undo": 3, "undiscard": 0.5}
        weights |= {"restore": 1, "compact": 1, "reopen": reopen_weight}
        for name in self.rng.choices(list(weights), list(weights.values()), k=count):
            getattr(self, f"do_{name}")()
            assert self.on_the_backend() == self.tree, name
        assert seen_through(self.ws) == self.tree
        assert self.ws.verify().ok
        assert all(seen_through(self.ws, at=id) == tree for id, tree in self.checkpoints.items())


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 3))))
@pytest.mark.parametrize("backend", ["disk", "disk with a feed", "memory", "overlay", "mounts"])
def test_against_a_dictionary(root, tmp_path, backend, seed):
    filesystem = {"memory": MemoryFileSystem(), "overlay": OverlayFileSystem(LocalFileSystem(root))}.get(
        backend
    )
    backends = {top: (filesystem or LocalFileSystem(root), top) for top in TOPS}
    for top in TOPS:
        if backend == "memory":
            filesystem.mkdir(top, 0o755)
        else:
            (root / top).mkdir()
    if backend == "mounts":
        backends["q"] = MemoryFileSystem(), "."

    def open_workspace():
        if backend == "mounts":
            return Workspace.open({"p": root / "p", "q": backends["q"][0]}, store=tmp_path / "store")
        if filesystem is not None:
            return Workspace(filesystem, store=tmp_path / "store")
        return Workspace.open(root, watch="never" if backend == "disk" else "always")

    machine = Machine(random.Random(f"{backend} {seed}"), backends, open_workspace)
    try:
        machine.run(100)
    finally:
        machine.ws.close()


class MovingMachine(Machine):
    """Pushes instead of reopening, and goes on in a new clone or pulls into one that it has left."""

    def __init__(self, rng, root, url):
        self.url = url
        self.roots = [root]
        super().__init__(rng, self.backends_in(root), lambda: Workspace.open(root))

    def backends_in(self, root):
        return {top: (LocalFileSystem(root), top) for top in TOPS}

    def do_reopen(self):
        self.ws.push(self.url)
        self.ws.close()
        if self.rng.random() < 0.5:
            Remote(self.url).gc(grace_hours=0)
        if self.rng.random() < 0.5:
            self.ws = Workspace.open(self.rng.choice(self.roots))
            self.ws.pull()
        else:
            self.roots.append(self.roots[0].with_name(f"clone{len(self.roots)}"))
            self.ws = Workspace.clone(self.url, self.roots[-1])
        self.backends = self.backends_in(self.ws.root)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 3))))
def test_against_a_dictionary_from_machine_to_machine(root, tmp_path, monkeypatch, seed):
    monkeypatch.delenv("TREEHOLD_KEY", raising=False)
    for top in TOPS:
        (root / top).mkdir()
    machine = MovingMachine(random.Random(seed), root, tmp_path / "remote")
    try:
        machine.run(100, reopen_weight=4)
    finally:
        machine.ws.close()
    assert Remote(machine.url).verify().ok
