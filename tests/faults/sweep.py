"""A fault at each call of a scenario. Each sweep takes a seeded sample, or with TREEHOLD_LONG=1 every case."""

import contextlib
import math
import random
from itertools import product

from faults.calls import EIO, FAULTS, HALT
from faults.power import LOSSES

from support.effort import IS_LONG, IS_THOROUGH, PLAIN_SHARE
from support.trees import snapshot


class Sweep:
    """A `size` of None asks for every case."""

    def __init__(self, scenario, calls, tree_disk, store_disk):
        self.scenario, self.calls = scenario, calls
        self.tree_disk, self.store_disk = tree_disk, store_disk
        self.trials = 0
        with scenario.trial(self) as trial:
            before = snapshot(trial.root), trial.history()
        with scenario.trial(self) as trial:
            trial.run()
            self.log = calls.log.copy()
            after = snapshot(trial.root), trial.history()
        assert before != after
        self.trees, self.histories = zip(before, after, strict=True)
        self.points = range(1, len(self.log) + 1)

    def fail(self, size, faults=FAULTS):
        for fault in faults:
            for point in self.sample(self.points, size, fault):
                with self.trial(point, fault) as trial:
                    trial.run((point, fault))
                    assert trial.struck

    def fail_in_recovery(self, size):
        """After a stop in each phase of the journal."""
        for stop in self._stops():
            with self.trial(stop) as trial:
                trial.run((stop, HALT))
                points = range(1, len(trial.recover()) + 1)
            assert points
            for point, fault in self.sample(product(points, FAULTS), size, stop):
                with self.trial(stop, "and in recovery", point, fault) as trial:
                    trial.run((stop, HALT))
                    trial.recover((point, fault))

    def lose_power(self, size):
        """The last point is after the operation has returned, when it must be durable."""
        end = len(self.log) + 1
        for point, loss in [(end, "everything"), *self.sample(product([*self.points, end], LOSSES), size)]:
            with self.trial(point, "losing", loss, power=True) as trial:
                trial.run((point, HALT))
                trial.lose_power(loss, self._random(point, loss))

    def lose_power_in_recovery(self, size):
        """What a killed process left unsynced is still so while it is recovered."""
        stops = self._stops()
        for stop, was_power in product(stops, (False, True)):
            with self.trial(stop) as trial:
                trial.run((stop, HALT))
                points = range(1, len(trial.recover()) + 2)
            for point, loss in self.sample(product(points, LOSSES), size, stop, was_power):
                if was_power and loss not in ("one", "some"):
                    continue
                with self.trial(
                    stop, was_power, "and in recovery", point, "losing", loss, power=True
                ) as trial:
                    rng = self._random(stop, point, loss)
                    trial.run((stop, HALT))
                    if was_power:
                        trial.lose_power("some", rng)
                    trial.recover((point, HALT))
                    trial.lose_power(loss, rng)

    def lose_power_in_rollback(self, size):
        """After an error in the commit that starts applying the batch, or in the one that decides."""
        for failure in (point + 1 for point in self._advances()):
            with self.trial(failure) as trial:
                trial.run((failure, EIO))
                points = range(failure + 1, len(self.calls.log) + 2)
            for point, loss in self.sample(
                product(points, ["everything", "the tree's", "some"]), size, failure
            ):
                with self.trial(failure, EIO, "then", point, "losing", loss, power=True) as trial:
                    trial.run((failure, EIO), (point, HALT))
                    trial.lose_power(loss, self._random(failure, point, loss))

    def sample(self, cases, size, *seed):
        cases = list(cases)
        self._random(*seed).shuffle(cases)
        if IS_LONG or size is None:
            return cases
        return cases[: size if IS_THOROUGH else math.ceil(size * PLAIN_SHARE)]

    @contextlib.contextmanager
    def trial(self, *case, power=False):
        """It is judged at the end of the block. A failure names the `case`."""
        self.trials += 1
        with self.scenario.trial(self, power=power) as trial:
            try:
                yield trial
                trial.judge()
            except Exception as error:
                error.add_note(f"{self.scenario}: {' '.join(map(str, case))}, at {trial.struck[:3]}")
                raise

    def _advances(self):
        """The calls that write APPLYING and COMMITTED. The commit of each is the next."""
        updates = [point for point in self.points if self.log[point - 1].startswith("UPDATE batches")]
        return [updates[0], updates[-1]]

    def _stops(self):
        applying, committed = self._advances()
        moving = [
            point for point in range(applying, committed) if self.log[point - 1].startswith(("ren", "exch"))
        ]
        return [applying, moving[len(moving) // 2] + 1, committed, committed + 2]

    def _random(self, *seed):
        return random.Random(" ".join(map(str, (self.scenario, *seed))))
