"""Noting what a protected step does to git's branches, stashes and index, which undo can only report."""

from collections.abc import Iterable, Mapping

from treehold._fs.protocol import FileSystem
from treehold._git.repository import Repository, start_of
from treehold._git.state import GitState, git_changes, read_git_state
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind
from treehold._paths.names import join
from treehold._store.store import Store

_REPOSITORY_BEFORE = Entry(Kind.DIRECTORY, 0, exclusion=ExclusionReason.REPOSITORY)
_REPOSITORY_AFTER = Entry(Kind.DIRECTORY, 0, exclusion=ExclusionReason.REPOSITORY, modified=1)


def read_git_states(
    filesystem: FileSystem, store: Store, repositories: Iterable[str], previous: Mapping[str, GitState]
) -> dict[str, GitState]:
    """Return the state of each repository, with its objects stored."""
    buffer = store.builder().buffer
    states = {
        path: read_git_state(Repository(filesystem, path), previous.get(path), buffer.add)
        for path in repositories
    }
    buffer.flush()
    return states


def add_git_changes(
    store: Store, step_number: int, old: Mapping[str, GitState], new: Mapping[str, GitState]
) -> list[Delta]:
    """Add the changes between two states to the step that is recording.

    Return a delta for the `.git` of each repository that changed. By those, undo knows that the step did something.
    """
    step = store.steps.get(step_number)
    if step is None:
        return []
    deltas = []
    for path in old.keys() & new.keys():
        changes = git_changes(old[path], new[path], store.objects.read)
        if changes:
            earlier = step.git_changes.get(path)
            step.git_changes[path] = changes if earlier is None else earlier.then(changes)
            deltas.append(Delta(join(start_of(path), ".git"), _REPOSITORY_BEFORE, _REPOSITORY_AFTER))
    if deltas:
        store.steps.save(step)
    return deltas
