"""Setting the options of a clone so that it saves the same files as the workspace that was pushed.

That one's rules may have come from what is not pushed: git's index, `.git/info/exclude` and a global ignore file.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from treehold._context.context import Context
from treehold._disk.ignore_rules import Coverage, IgnoreStatus
from treehold._fs.capabilities import list_names
from treehold._objects.entry import Entry, ExclusionReason, is_saved_directory
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT, is_temporary_name, join
from treehold._paths.wildcards import escape
from treehold._remote.rows import WorkspaceState
from treehold._store.store import Store
from treehold._store.tables.state import CaptureOptions, ProtectionOptions

Options = TypeVar("Options", CaptureOptions, ProtectionOptions)

_IGNORED = (ExclusionReason.IGNORED, ExclusionReason.KEPT_ASIDE)


def adopt_options(store: Store, pushed: WorkspaceState) -> None:
    """Take a pushed workspace's options, except for those that have been set here."""
    state = store.state.get()
    store.state.update(
        options=_with_own_choices(pushed.options, state.options, CaptureOptions()),
        protection=_with_own_choices(pushed.protection, state.protection, ProtectionOptions()),
    )


def match_ignore_rules(
    context: Context, old: Entry | None, new: Entry, local: Entry, *, lacks_index: bool
) -> None:
    """Add a pattern for each path that the rules here treat otherwise than a pushed tree does.

    Otherwise the next push would send a secret, or leave out a file that git tracked.

    Args:
        context: The workspace, with the tree's files in place.
        old: The tree that was pulled before. What has not changed since is left alone.
        new: The tree.
        local: What is on the disk, marked as ignored by the rules from before the pull.
        lacks_index: Whether it comes from a repository that is not here, and whose index may have covered more.
    """
    trees = context.store.trees
    options = context.store.state.get().options
    unignore = dict.fromkeys(options.unignore)
    inherited = dict.fromkeys(options.inherited_ignore)
    coverage = context.snapshotter.new_coverage()
    suspects_from = coverage if lacks_index or inherited else None
    for path, entry in doubtful_entries(trees, suspects_from, old, new):
        pattern = _pattern_for(path)
        is_covered = coverage.status_of(path, entry.is_directory).is_covered
        if entry.exclusion in _IGNORED and is_covered and options.gitignore:
            inherited[pattern] = None
        elif entry.exclusion is None and pattern in inherited:
            del inherited[pattern]
        elif entry.exclusion is None and lacks_index and not (is_covered or entry.is_directory):
            unignore[pattern] = None
    matched = msgspec.structs.replace(options, unignore=tuple(unignore), inherited_ignore=tuple(inherited))
    if matched != options:
        context.store.state.update(options=matched)

    # The other machine may have dropped a rule without knowing of the file that it hid here.
    if uncovered := list(_paths_that_lost_their_rule(context, new, local)):
        patterns = (*inherited, *map(_pattern_for, uncovered))
        context.store.state.update(options=msgspec.structs.replace(matched, inherited_ignore=patterns))


def _paths_that_lost_their_rule(context: Context, new: Entry, local: Entry) -> Iterator[str]:
    """Yield the paths that `local` marks as ignored, or that lie in those, which are covered now and not in `new`."""
    trees = context.store.trees
    coverage = context.snapshotter.new_coverage()
    pending = [
        (path, entry.is_directory)
        for path, entry in doubtful_entries(trees, None, new, local)
        if entry.exclusion in _IGNORED
    ]
    while pending:
        path, is_directory = pending.pop()
        if coverage.status_of(path, is_directory) is not IgnoreStatus.COVERED:
            continue
        pushed = trees.lookup(new, path)
        if pushed is None:
            yield path
        elif is_directory and is_saved_directory(pushed):
            with contextlib.suppress(OSError):  # What cannot be listed is not pushed either.
                names = list_names(context.filesystem, path)
                pending += [(join(path, name), names[name]) for name in names if not is_temporary_name(name)]


def doubtful_entries(
    trees: Trees, coverage: Coverage | None, old: Entry | None, new: Entry
) -> Iterator[tuple[str, Entry]]:
    """Yield the entries that differ from those of an old tree, and that are excluded or that `coverage` may ignore."""
    pending = [(ROOT, old, new)]
    while pending:
        directory, before, after = pending.pop()
        earlier = trees.read(before.id).entries if before and is_saved_directory(before) else {}
        changed = {
            name: entry for name, entry in trees.read(after.id).entries.items() if entry != earlier.get(name)
        }
        suspects: set[str] = set()
        if coverage is not None:
            suspects.update(coverage.possibly_ignored(coverage.rules_in(directory), directory, changed))
        for name, entry in changed.items():
            if name in suspects or entry.exclusion is not None:
                yield join(directory, name), entry
            if entry.exclusion is None and entry.totals is not None:
                pending.append((join(directory, name), earlier.get(name), entry))


def _pattern_for(path: str) -> str:
    """Return the line of an ignore file that matches one path. A line break in it has to be a wildcard."""
    return "/" + re.sub(r"[\r\n]", "?", re.sub(r" $", r"\\ ", escape(path)))


def _with_own_choices(pushed: Options, own: Options, default: Options) -> Options:
    chosen = {name: getattr(own, name) for name in own.__struct_fields__}
    return msgspec.structs.replace(
        pushed, **{name: value for name, value in chosen.items() if value != getattr(default, name)}
    )
