"""The one description of change."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from treehold._objects.entry import Delta, Kind, Move
from treehold._objects.renames import pair_moves
from treehold._results.file_change import ContentSource, Effect, FileChange, Omission
from treehold._results.skipped import Reason, Skipped, as_skipped, skip_reasons
from treehold._store.tables.checkpoints import Summary
from treehold._text.diff import quote_name


@dataclass(frozen=True)
class Statistics(Summary):
    """The counts of a `Summary`, and of lines. Asking for lines computes every diff."""

    _changes: tuple[FileChange, ...] = field(default=(), repr=False, compare=False)

    @property
    def lines_added(self) -> int:
        return sum(change.lines_added for change in self._changes)

    @property
    def lines_removed(self) -> int:
        return sum(change.lines_removed for change in self._changes)


@dataclass(frozen=True, repr=False)
class ChangeSet:
    """Iterates over a `FileChange` for each path, directories too, in path order. False when empty."""

    _changes: tuple[FileChange, ...]
    kept_aside: tuple[FileChange, ...]
    """Changes to ignored files that are saved, such as `.env`. They have no diffs."""
    skipped: tuple[Skipped, ...]

    def __iter__(self) -> Iterator[FileChange]:
        return iter(self._changes)

    def __len__(self) -> int:
        return len(self._changes)

    def __getitem__(self, index: int) -> FileChange:
        return self._changes[index]

    def __repr__(self) -> str:
        shown = [f"{change.effect} {change.path!r}" for change in self._changes[:10]]
        return f"<{type(self).__name__}: {', '.join(shown) or 'empty'}{', ...' * (len(self) > 10)}>"

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self._changes]

    @cached_property
    def statistics(self) -> Statistics:
        return Statistics(**vars(summarize(self._changes)), _changes=self._changes)

    def patch(self) -> str:
        """A patch that `git apply` accepts, once encoded with `("utf-8", "surrogateescape")`.

        Binary and oversize changes are not in it. They are named in lines at the top.
        """
        notes, sections = [], []
        for change in self._changes:
            text, omission, _, _ = change._render(exact=True)
            sections.append(text)
            if omission in (Omission.BINARY, Omission.TOO_LARGE):
                old = quote_name(f"a/{change.moved_from or change.path}") if change._before else "/dev/null"
                new = quote_name(f"b/{change.path}") if change._after else "/dev/null"
                notes.append(
                    f"{'Binary' if omission is Omission.BINARY else 'Large'} files {old} and {new} differ\n"
                )
        return "".join(notes + sections)


def build_changeset(
    contents: ContentSource,
    deltas: Sequence[Delta],
    moves: Sequence[Move] = (),
    skipped: Mapping[str, Reason] | None = None,
    *,
    show_aside: bool = False,
) -> ChangeSet:
    """`skipped` defaults to the omitted entries that differ. An edit that names a file has it shown."""
    aside = [] if show_aside else [delta for delta in deltas if delta.is_kept_aside]
    shown = [delta for delta in deltas if not delta.is_kept_aside] if aside else deltas
    return ChangeSet(
        _file_changes(contents, shown, moves),
        _file_changes(contents._replace(withheld=Omission.KEPT_ASIDE), aside, moves),
        as_skipped(skip_reasons(deltas, moves) if skipped is None else skipped),
    )


def _file_changes(
    contents: ContentSource, deltas: Sequence[Delta], moves: Sequence[Move]
) -> tuple[FileChange, ...]:
    sources = pair_moves(deltas, moves)
    moved_away = set(sources.values())
    originals = {delta.path: delta.before for delta in deltas if delta.path in moved_away}
    changes = []
    for delta in deltas:
        path, before, after = delta
        entry = after or before
        if entry is None or path in moved_away or not (path in sources or delta.is_change):
            continue
        if path in sources:
            effect, before = Effect.MOVED, originals[sources[path]]
        else:
            effect = Effect.ADDED if before is None else Effect.DELETED if after is None else Effect.MODIFIED
        changes.append(FileChange(path, entry.kind, effect, sources.get(path), before, after, contents))
    return tuple(sorted(changes, key=lambda change: os.fsencode(change.path)))


def summarize(changes: Iterable[FileChange]) -> Summary:
    counts = Counter(
        "directories"
        if change.kind is Kind.DIRECTORY and (change._before is None or change._before.is_directory)
        else change.effect.value
        for change in changes
    )
    return Summary(**counts)
