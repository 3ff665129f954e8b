"""A binary search over the states of the timeline, in one transaction that is moved from state to state.

State 0 is the start, and state `n` is the tree after `n` stages.
"""

from collections.abc import Callable

from msgspec.structs import replace

from treehold._bisect.result import Bisection
from treehold._context.context import Context
from treehold._errors import AmbiguousMatchError, InvalidArgumentError, NoMatchError, UnavailableError
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import resolve_revision
from treehold._history.writing.run_mutation import retry_on_race
from treehold._objects.entry import Entry
from treehold._results.file_change import MAX_TEXT_BYTES
from treehold._results.history import Revision
from treehold._timeline.states import tree_after
from treehold._timeline.timeline import Stage, read_timeline
from treehold._transaction.state import TransactionState

Check = Callable[[], bool | None]


def bisect(context: Context, transaction: TransactionState, check: Check, good: Revision) -> Bisection:
    """Find the first stage at which `check` fails, as `Workspace.bisect` describes.

    `transaction` has just begun at the end of the history of `context`. It holds each state when `check` is called.
    """
    search = _Search(context, transaction, check, good)
    stages = search.timeline.stages
    if not stages:
        raise NoMatchError("there is nothing to bisect: no change is in effect since the start.")
    if search.passes(len(stages)):
        raise NoMatchError("the check passes on the tree as it is now, so there is nothing to find.")

    # Each of these is one state beyond the ends until a check has moved it.
    passing = -1
    failing = len(stages) if search.results[len(stages)] is False else len(stages) + 1
    while unchecked := [state for state in range(passing + 1, failing) if state not in search.results]:
        state = unchecked[len(unchecked) // 2]
        result = search.passes(state)
        if result:
            passing = state
        elif result is not None:
            failing = state

    if failing == 0:
        raise NoMatchError(
            f"the check fails already at {'the start of history' if good is None else good}.",
            hint="If it needs ignored files, such as node_modules, list them in `share` in treehold.toml.",
        )
    if failing > len(stages):
        raise NoMatchError("the check failed nowhere, but it could not judge the tree as it is now.")
    if failing - passing > 1:
        suspects = ["the start"] if passing < 0 else []
        suspects += map(_name, stages[max(passing, 0) : failing])
        raise AmbiguousMatchError(f"states were skipped, so the cause is one of: {', '.join(suspects)}.")
    return search.result(failing)


def _name(stage: Stage) -> str:
    if stage.step is not None:
        return f"s{stage.step.number}"
    return "an outside change" if stage.is_recorded else "an unrecorded change"


class _Search:
    """The timeline that is searched, and what the check has said of its states."""

    def __init__(self, context: Context, transaction: TransactionState, check: Check, good: Revision) -> None:
        store = context.store
        self._context = context
        self._store = store
        self._transaction = transaction
        self._check = check
        self._trees = store.builder()
        self._gc_count = store.state.get().gc_count
        self.results: dict[int, bool | None] = {}

        row = transaction.row
        self._present = row.tree
        last = row.inherited[0].last_record if row.inherited else row.sequence
        since = None if good is None else resolve_revision(store, good)
        with store.gc_lock(shared=True):
            self.timeline = read_timeline(store, self._trees, row.tree, last=last, since=since)

    def passes(self, state: int) -> bool | None:
        """Put the transaction in a state, and return what the check says of it."""
        retry_on_race(lambda: self._move_to(state))
        result = self._check()
        if not isinstance(result, bool | None):
            raise InvalidArgumentError(f"the check must return True, False or None, not {result!r}.")
        self.results[state] = result
        return result

    def result(self, failing: int) -> Bisection:
        """Return the result for the first state that fails."""
        *earlier, stage = self.timeline.stages[:failing]
        earlier_steps = [_name(each) for each in earlier if each.step is not None]
        with self._store.write_lock():
            before = self._stored_tree(failing - 1)
            after = self._stored_tree(failing)
        results = ResultBuilder(self._context)
        return Bisection(
            step=None if stage.step is None else results.step(stage.step),
            outside=stage.step is None and stage.is_recorded,
            after=earlier_steps[-1] if earlier_steps else None,
            changes=results.difference(before, after, None, MAX_TEXT_BYTES),
            checks=len(self.results),
        )

    def _move_to(self, state: int) -> None:
        """Make the transaction, and its checkout if it has one, hold a state. What a check changed there goes."""
        transaction = self._transaction
        with transaction.locked(), self._store.write_lock():
            tree = self._stored_tree(state)
            row = replace(
                transaction.row, base=tree, tree=tree, moves=[], hard_links={}, deferred_requests=[]
            )
            transaction.save(row, self._trees)

    def _stored_tree(self, state: int) -> Entry:
        """Return a state's tree. The write lock must be held, so that no compaction is under way."""
        # Keeping compactions out for the whole search would block every writer behind one that waits.
        if self._store.state.get().gc_count != self._gc_count:
            raise UnavailableError("the store was compacted during the bisect.", hint="Run it again.")
        tree = tree_after(self._trees, self._present, self.timeline, state)
        self._trees.buffer.flush()
        return tree
