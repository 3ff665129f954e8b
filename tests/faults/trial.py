"""One run of a scenario with its faults, and the judgement of what is left."""

import contextlib
import sqlite3
import tempfile
from pathlib import Path

from faults.calls import DEATH, HALT, INTERRUPTS, Halt
from faults.power import Power

from treehold import RecordKind, RollbackError, StepKind, TreeholdError, Workspace
from treehold._writer.cleanup import remove_on_host

from support.processes import was_killed
from support.trees import effects, make, snapshot

BEFORE, AFTER = 0, 1


class Broken(AssertionError):
    """A promise was not kept."""


def require(condition, complaint):
    if not condition:
        raise Broken(complaint)


class Trial:
    """A fresh tree and store, and a handle on them."""

    def __init__(self, sweep, *, power=False):
        self._sweep, self._scenario, self._calls = sweep, sweep.scenario, sweep.calls
        self.root = Path(tempfile.mkdtemp(dir=sweep.tree_disk), "root")
        self._store = Path(tempfile.mkdtemp(dir=sweep.store_disk), "store")
        self.struck, self._allowed, self._handle = [], {BEFORE, AFTER}, None
        self._calls.arm()
        make(self.root, self._scenario.tree)
        with self.ws:
            self._scenario.prepare(self.root, self.ws)
        self._drop_handle()
        self._setting = contextlib.ExitStack()
        self._restart = self._setting.enter_context(self._scenario.setting(self.root))
        if self._restart is not None:
            with self.ws:
                self.ws.accept_root()
            self._drop_handle()
        if power:
            self._watch_power()
        self._scenario.lead_in(self.ws)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._drop_handle()
        self._calls.power = None
        self._setting.close()
        for path in (self.root, self._store):
            remove_on_host(str(path.parent))

    @property
    def ws(self):
        if self._handle is None:
            self._handle = Workspace(self._scenario.disk(self.root, self._calls), store=self._store)
        return self._handle

    def run(self, *cuts, may_fail=False):
        """Run the scenario, and return its error. What it tells its caller must be true."""
        has_returned, error = self._attempt(self._scenario.run, cuts, may_fail)
        if has_returned:
            self._allowed = {AFTER}
        elif isinstance(error, RollbackError):
            require(len(self.struck) > 1, f"one fault was enough to stop the rollback: {error}")
        elif isinstance(error, TreeholdError):
            if self._scenario.is_batch:  # the others may fail after the commit that decides
                self._allowed = {BEFORE}
            require(
                snapshot(self.root) == self._sweep.trees[BEFORE], f"it said {error!r}, and changed the tree"
            )
        if len(self.struck) == 1 and not {DEATH, HALT} & {fault for _, fault in cuts}:
            require(snapshot(self.root) in self._sweep.trees, "one fault left work for the next operation")
        return error

    def recover(self, *cuts):
        """Have a reader come upon what was left. Returns the calls that it made."""
        self._attempt(lambda ws: ws.exists("any"), cuts)
        return self._calls.log

    def lose_power(self, loss, rng):
        self._drop_handle()
        self._calls.power.cut(loss, rng)
        self._watch_power()

    def judge(self):
        self._calls.arm()
        self._calls.power, sweep = None, self._sweep
        self.ws.exists("any")
        tree = snapshot(self.root)
        require(
            not [path for path in tree if ".treehold-" in path], f"a temporary file is left: {sorted(tree)}"
        )
        require(tree in sweep.trees, f"the tree is neither before nor after: {_against(tree, sweep.trees)}")
        require((found := self.ws.verify()).ok, f"the store is damaged: {found}")
        history = self.history()
        sides = [
            side for side in (BEFORE, AFTER) if (tree, history) == (sweep.trees[side], sweep.histories[side])
        ]
        require(sides, f"history disagrees with the tree: {history} is not one of {sweep.histories}")
        require(sides[0] in self._allowed, "the outcome is not the one that the caller was told")
        if sides[0] == BEFORE:
            self._scenario.run(self.ws)
            require(snapshot(self.root) == sweep.trees[AFTER], "a second try gave another tree")
        else:
            self._scenario.reverse(self.ws)
            require(snapshot(self.root) == sweep.trees[BEFORE], "it cannot be reversed")

    def history(self):
        """All but times and harmless recoveries. It ends with a checkpoint, which shows what the store believed."""
        ws = self.ws
        last = ws.checkpoint()
        return (
            [
                (step.kind, step.label, step.undone, [each.label for each in ws.steps(under=step)])
                for step in ws.steps()
                if step.kind is not StepKind.RECOVERY
            ],
            [
                (record.kind, effects(record.changes), record.changes.skipped)
                for record in ws.history()
                if record.kind is not RecordKind.RECOVERY or record.changes.skipped
            ],
            [(each.id, each.label, each.parent, each.summary) for each in ws.checkpoints()],
            [_describe_draft(draft) for draft in ws.transactions()],
            {path: ws.read_bytes(path, at=last) for path in ws.glob("**/a", at=last)},
        )

    def _attempt(self, action, cuts, may_fail=False):
        """Run `action` and, if no fault has struck by then, close the handle, which has writes of its own."""
        ws, calls, faults = self.ws, self._calls, [fault for _, fault in cuts]
        has_returned, error = False, None

        def attempt():
            nonlocal has_returned
            calls.arm(*cuts)
            action(ws)
            has_returned = True
            if not calls.struck:
                self._handle = None
                try:
                    ws.close()
                finally:
                    _abandon(ws)

        if DEATH in faults:
            require(was_killed(attempt), "the call was never made")
            self.struck.append(f"call {cuts[0][0]}")
            self._after_crash()
            return False, None
        try:
            attempt()
        except (TreeholdError, KeyboardInterrupt, Halt) as caught:
            error = caught
            if not (calls.struck or may_fail):
                raise
        log, struck = calls.log, calls.struck
        calls.arm()
        calls.log = log
        self.struck += struck
        if struck and faults[0] in INTERRUPTS and HALT not in faults:
            require(isinstance(error, KeyboardInterrupt), f"Ctrl+C became {error!r}")
        if isinstance(error, Halt):
            self._after_crash()
        return has_returned, error

    def _after_crash(self):
        self._drop_handle()
        if self._restart is not None:
            self._restart()

    def _watch_power(self):
        with contextlib.closing(sqlite3.connect(self._store / "store.db")) as connection:
            image = connection.serialize()
        self._calls.power = Power(self._power_root(), self._store / "store.db", image)

    def _power_root(self):
        return self.root

    def _drop_handle(self):
        if self._handle is not None:
            _abandon(self._handle)
        self._handle = None


def _describe_draft(draft):
    """Its changes, its steps and records, and what its checkout holds."""
    return (
        draft.name,
        effects(draft.diff()),
        [(step.kind, step.label, step.undone) for step in draft.steps()],
        [(record.kind, effects(record.changes)) for record in draft.history()],
        None if draft.directory is None else snapshot(draft.directory),
    )


def _abandon(ws):
    """Let go of the store without the tidying that `close` does."""
    ws._context.store.close()


def _against(tree, trees):
    return [
        {path: tree.get(path) for path in tree.keys() | other.keys() if tree.get(path) != other.get(path)}
        for other in trees
    ]
