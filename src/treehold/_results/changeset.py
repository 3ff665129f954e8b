"""`ChangeSet`: the one description of change, which diffs, steps, events and mutations all use."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from treehold._errors import CorruptStoreError, UnavailableError
from treehold._objects.entry import Delta, Kind, Move, is_saved_file
from treehold._objects.renames import pair_moves
from treehold._paths.names import parent
from treehold._plain_data import PlainData, plain
from treehold._results.file_change import ContentSource, Effect, FileChange, Omission
from treehold._results.skipped import Reason, Skipped, as_skipped, skip_reasons
from treehold._store.tables.checkpoints import Summary
from treehold._text.diff import quote_name

_PATHS_IN_REPR = 10
_MAX_COMPARED_PAIRS = 2_500


@dataclass(frozen=True)
class Statistics(Summary):
    """The counts of a `Summary`, and counts of lines. Asking for lines computes every diff."""

    _changes: tuple[FileChange, ...] = field(default=(), repr=False, compare=False)

    @property
    def lines_added(self) -> int:
        """How many lines were added, over all files that have a text diff."""
        return sum(change.lines_added for change in self._changes)

    @property
    def lines_removed(self) -> int:
        """How many lines were removed, over all files that have a text diff."""
        return sum(change.lines_removed for change in self._changes)


@dataclass(frozen=True, repr=False)
class ChangeSet(PlainData):
    """A sequence with one `FileChange` for each changed path, directories included, in path order.

    It is false when it is empty.
    """

    _changes: tuple[FileChange, ...]
    kept_aside: tuple[FileChange, ...]
    """The changes to ignored files that are saved all the same, such as `.env`. They have no diffs."""
    skipped: tuple[Skipped, ...]
    """The paths that could not be compared or were left alone, and why."""

    def __iter__(self) -> Iterator[FileChange]:
        return iter(self._changes)

    def __len__(self) -> int:
        return len(self._changes)

    def __getitem__(self, index: int) -> FileChange:
        return self._changes[index]

    def __repr__(self) -> str:
        shown = [f"{change.effect} {change.path!r}" for change in self._changes[:_PATHS_IN_REPR]]
        if len(self) > _PATHS_IN_REPR:
            shown.append("...")
        return f"<{type(self).__name__}: {', '.join(shown) or 'empty'}>"

    @property
    def paths(self) -> list[str]:
        """The changed paths. A moved file is listed under its new path."""
        return [change.path for change in self._changes]

    @cached_property
    def statistics(self) -> Statistics:
        """How many files, directories and lines changed."""
        return Statistics(**vars(summarize(self._changes)), _changes=self._changes)

    def patch(self, *, binary: bool = False) -> str:
        """Return a patch that `git apply` accepts, once it is encoded with `("utf-8", "surrogateescape")`.

        Args:
            binary: Include binary files and those over `max_text_bytes`, in git's binary format. Otherwise they
                are only named, in lines at the top.
        """
        notices = []
        sections = []
        for change in self._changes:
            rendered = change._render(exact=True)
            sections.append(rendered.text)
            if rendered.omission not in (Omission.BINARY, Omission.TOO_LARGE):
                continue
            if binary:
                sections.append(change._render_binary())
            else:
                adjective = "Binary" if rendered.omission is Omission.BINARY else "Large"
                old = quote_name(f"a/{change.moved_from or change.path}") if change._before else "/dev/null"
                new = quote_name(f"b/{change.path}") if change._after else "/dev/null"
                notices.append(f"{adjective} files {old} and {new} differ\n")
        return "".join(notices + sections)

    def to_dict(self, *, diffs: bool = True) -> dict[str, Any]:
        """Return it as `diff --json` prints it. Without `diffs`, no content is read."""
        return {
            "changes": [change.to_dict(diff=diffs) for change in self._changes],
            "kept_aside": [change.to_dict(diff=False) for change in self.kept_aside],
            "skipped": plain(self.skipped),
            "statistics": self.statistics.to_dict(),
        }


def build_changeset(
    contents: ContentSource,
    deltas: Sequence[Delta],
    moves: Sequence[Move] = (),
    skipped: Mapping[str, Reason] | None = None,
    *,
    show_aside: bool = False,
    pairs_similar: bool = False,
) -> ChangeSet:
    """Return the change set for some deltas. Unless `pairs_similar`, no content is read until a diff is asked for.

    Args:
        contents: Where the diffs will be read from.
        deltas: The paths before and after.
        moves: The renames that are known. Others are found by equal content.
        skipped: What to report as skipped. By default, the omitted entries that differ.
        show_aside: List kept-aside files as ordinary changes, as is done when an edit names them.
        pairs_similar: Also find the renames of files that were edited, unless there are very many to compare.
    """
    aside = [] if show_aside else [delta for delta in deltas if delta.is_kept_aside]
    shown = [delta for delta in deltas if not delta.is_kept_aside] if aside else deltas
    parents = {parent(delta.path) for delta in deltas}
    return ChangeSet(
        _file_changes(
            contents,
            shown,
            _pair(contents, shown, moves) if pairs_similar else pair_moves(shown, moves),
            parents,
        ),
        kept_aside=_file_changes(
            contents._replace(withheld=Omission.KEPT_ASIDE), aside, pair_moves(aside, moves), parents
        ),
        skipped=as_skipped(skip_reasons(deltas, moves) if skipped is None else skipped),
    )


def summarize(changes: Iterable[FileChange]) -> Summary:
    """Count changes by their effects. Those that involve only directories are counted apart."""
    counts: Counter[str] = Counter()
    for change in changes:
        before = change._before
        is_directory = change.kind is Kind.DIRECTORY and (before is None or before.is_directory)
        counts["directories" if is_directory else change.effect.value] += 1
    return Summary(**counts)


def _pair(contents: ContentSource, deltas: Sequence[Delta], moves: Sequence[Move]) -> dict[str, str]:
    """Return the source of each moved path. Similar files count too, if they may be read and are not too many."""
    sources = pair_moves(deltas, moves)
    if contents.withheld or contents.may_read is not None:
        return sources
    paired = {*sources, *sources.values()}
    removed = [
        delta
        for delta in deltas
        if delta.after is None and is_saved_file(delta.before) and delta.path not in paired
    ]
    added = [
        delta
        for delta in deltas
        if delta.before is None and is_saved_file(delta.after) and delta.path not in paired
    ]
    if 0 < len(removed) * len(added) <= _MAX_COMPARED_PAIRS:
        # Their content may not have been kept, or be on a remote that is out of reach.
        with contextlib.suppress(CorruptStoreError, UnavailableError):
            sources |= pair_moves([*removed, *added], objects=contents.objects)
    return sources


def _file_changes(
    contents: ContentSource, deltas: Sequence[Delta], sources: Mapping[str, str], parents: set[str]
) -> tuple[FileChange, ...]:
    moved_away = set(sources.values())
    originals = {delta.path: delta.before for delta in deltas if delta.path in moved_away}
    changes = []
    for delta in deltas:
        path, before, after = delta
        entry = after or before
        if entry is None or path in moved_away:
            continue
        if path in sources:
            effect = Effect.MOVED
            before = originals[sources[path]]
        elif not delta.is_change:
            continue
        elif before is None:
            effect = Effect.ADDED
        elif after is None:
            effect = Effect.DELETED
        else:
            effect = Effect.MODIFIED
        changes.append(
            FileChange(path, entry.kind, effect, sources.get(path), before, after, contents, path in parents)
        )
    return tuple(sorted(changes, key=lambda change: os.fsencode(change.path)))
