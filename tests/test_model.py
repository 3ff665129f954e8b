"""Everything at once, against a dictionary, on every backend. `SEEDS` makes the run longer."""

import contextlib
import os
import random
import stat

import pytest

from treehold import (
    ConflictError,
    Kind,
    LocalFileSystem,
    MemoryFileSystem,
    OverlayFileSystem,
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
            return after, handle.apply(edits).step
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
            self.ws.begin(name)
            self.drafts[name] = self.tree, self.tree, len(self.versions)
        (base, tree, version) = self.drafts[name]
        tx = self.ws.resume(name)
        tree, _ = self.batch(tx, tree)
        assert seen_through(tx) == tree
        self.drafts[name] = base, tree, version

    def do_commit(self):
        if self.drafts:
            name = self.rng.choice(list(self.drafts))
            base, tree, version = self.drafts.pop(name)
            tx = self.ws.resume(name)
            if not self.merged(tx.commit, base, tree, version):
                assert seen_through(tx) == tree
                tx.discard()

    def do_compact(self):
        dropped = self.ws.compact(keep_latest=self.rng.randint(1, 4), keep_steps=3, keep_days=0)
        self.checkpoints = {
            id: tree for id, tree in self.checkpoints.items() if id not in dropped.checkpoints
        }
        self.steps = {id: value for id, value in self.steps.items() if id not in dropped.steps}

    def do_reopen(self):
        self.ws.close()
        self.ws = self.open_workspace()

    def run(self, count):
        weights = {"edit": 8, "outside": 4, "checkpoint": 2, "undo": 4, "draft": 4, "commit": 2}
        weights |= {"restore": 1, "compact": 1, "reopen": 1}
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
        machine.run(80)
    finally:
        machine.ws.close()
