"""The trial of a protected recording, in which a command changes the tree while treehold writes only to its store."""

from faults.trial import AFTER, BEFORE, Trial, require

from support.trees import snapshot


class RecordingTrial(Trial):
    """Either the command never starts, or undo takes back all that it did, and nothing older."""

    _has_returned = False
    _was_full = False

    def run(self, *cuts, may_fail=False):
        self._has_returned, error = self._attempt(self._scenario.run, cuts, may_fail)
        self._was_full = may_fail or any(fault.name.startswith("ENOSPC") for _, fault in cuts)
        return error

    def judge(self):
        self._calls.arm()
        self._calls.power = None
        trees = self._sweep.trees
        require(snapshot(self.root) in trees, "the recording changed the tree")
        found = self.ws.verify()
        require(found.ok, f"the store is damaged: {found}")
        if snapshot(self.root) == trees[BEFORE]:
            self._was_full = False
            self._scenario.run(self.ws)
        require(snapshot(self.root) == trees[AFTER], "a second try gave another tree")

        result = self.ws.undo()
        if result.stopped_at is not None:
            require(not self._has_returned, "the step ended, and undo stopped at it")
            result = self.ws.undo(result.stopped_at)
        require([step.label for step in result.reverted] == ["command"], f"undo chose {result.reverted}")

        tree = snapshot(self.root)
        differing = {path for path in tree | trees[BEFORE] if tree.get(path) != trees[BEFORE].get(path)}
        if self._was_full:  # The step goes on without the data that did not fit, and undo must name that.
            differing -= {item.path for item in result.skipped}
        require(not differing, f"undo left {sorted(differing)}, and named {result.skipped}")

    def _power_root(self):
        """The command's own writes are taken to be safe, so only the store loses power."""
        empty = self.root.with_name("empty")
        empty.mkdir(exist_ok=True)
        return empty
