"""`FileChange`: one path's change, and its diff."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from treehold._errors import CorruptStoreError, UnavailableError
from treehold._objects.blobs import Objects
from treehold._objects.entry import Entry, Kind, same_content
from treehold._plain_data import PlainData, plain, plain_fields
from treehold._results.git_format import binary_section, git_section
from treehold._results.hunk import Hunk, change_key, line_hunks, whole_hunk
from treehold._text.diff import blob_id, unified_diff
from treehold._text.encoding import decode, is_text
from treehold._text.partial import line_changes

MAX_TEXT_BYTES = 1_000_000
"""By default, a file that is larger than this gets no text diff."""
_BLOB_ID_LENGTH = 12
_MAX_SEARCHED_BYTES = 32 << 20


class Effect(StrEnum):
    """What happened to a path."""

    ADDED = "added"
    """It did not exist before."""
    MODIFIED = "modified"
    """Its content, mode or kind changed."""
    DELETED = "deleted"
    """It no longer exists."""
    MOVED = "moved"
    """It came from another path."""


class Omission(StrEnum):
    """Why a change has no text diff."""

    BINARY = "binary"
    """One side is not text."""
    TOO_LARGE = "too_large"
    """One side is larger than `max_text_bytes`."""
    METADATA_ONLY = "metadata_only"
    """It is a directory, or only its name or its mode changed."""
    KEPT_ASIDE = "kept_aside"
    """It is an ignored file that may hold secrets, such as `.env`."""
    DENIED = "denied"
    """The rules do not permit reading it."""
    NOT_RECORDED = "not_recorded"
    """The workspace was recording only paths."""


class ContentSource(NamedTuple):
    """Where the two sides of a change are read from, and whether they may be shown."""

    objects: Objects
    max_text_bytes: int = MAX_TEXT_BYTES
    withheld: Omission | None = None
    """If it is set, no diff is shown, for this reason."""
    was_compacted: Callable[[], bool] = lambda: False
    """Returns whether the store has been compacted since the change was described."""
    may_read: Callable[[str, Kind], bool] | None = None
    """Returns whether the rules permit reading a path. None permits all."""

    def permits(self, path: str, entry: Entry) -> bool:
        """Return whether the rules permit reading one side of a change."""
        return self.may_read is None or self.may_read(path, entry.kind)


class _Rendered(msgspec.Struct, frozen=True):
    """A diff, or the reason why there is none."""

    text: str = ""
    omission: Omission | None = None
    lines_added: int = 0
    lines_removed: int = 0


@dataclass(frozen=True)
class FileChange(PlainData):
    """What happened to one path. Its diff is computed when it is first asked for."""

    path: str
    """The path after the change."""
    kind: Kind
    """What it is now, or what it was if it has been deleted."""
    effect: Effect
    """Whether it was added, modified, deleted or moved."""
    moved_from: str | None
    """The path before the change, if it was moved."""
    _before: Entry | None = field(repr=False)
    _after: Entry | None = field(repr=False)
    _contents: ContentSource = field(repr=False, compare=False)
    _has_changes_beneath: bool = field(default=False, repr=False, compare=False)

    @property
    def diff(self) -> str | None:
        """A git-style diff, decoded for reading, or None if there is an `omission`."""
        return None if self.omission else self._rendered.text

    @property
    def omission(self) -> Omission | None:
        """Why there is no `diff`, if there is none."""
        return self._rendered.omission

    @property
    def lines_added(self) -> int:
        """How many lines the diff adds."""
        return self._rendered.lines_added

    @property
    def lines_removed(self) -> int:
        """How many lines the diff removes."""
        return self._rendered.lines_removed

    @property
    def covered(self) -> bool:
        """Whether checkpoints cover it on both sides. If not, it is an ignored file, say, and may hold secrets."""
        return all(entry is None or entry.exclusion is None for entry in (self._before, self._after))

    def content(self, *, before: bool = False, max_bytes: int = MAX_TEXT_BYTES) -> bytes | None:
        """Return the file's bytes after the change, whether or not it is text.

        Args:
            before: Return the bytes from before the change instead.
            max_bytes: A file that is larger than this is not read.

        Returns:
            None if that side is no file, is too large, was not saved, or may not be shown in a `diff`.
        """
        path, entry = (self._old_path, self._before) if before else (self.path, self._after)
        if entry is None or entry.kind is not Kind.FILE or not entry.id or entry.size > max_bytes:
            return None
        if self._contents.withheld or not self._contents.permits(path, entry):
            return None
        return self._read(entry)

    @cached_property
    def hunks(self) -> tuple[Hunk, ...]:
        """The parts of the change that can be taken back one by one.

        A text file that was modified has hunks as in git. Any other change is one hunk, such as a file that was
        added, deleted or moved, or is binary. A directory has none if something in it changed too.
        """
        if self.omission in (Omission.DENIED, Omission.NOT_RECORDED):
            return ()
        sides = [entry for entry in (self._before, self._after) if entry is not None]
        if self._has_changes_beneath and all(entry.is_directory for entry in sides):
            return ()
        key = change_key(self.path, self._before, self._after)
        if self.effect is Effect.MODIFIED and self.diff and all(entry.kind is Kind.FILE for entry in sides):
            changes = line_changes(self._read(self._before), self._read(self._after))
            if changes is not None:
                return line_hunks(key, self.path, changes)
        return (whole_hunk(key, self.path, self.diff or ""),)

    @cached_property
    def syntax_error(self) -> str | None:
        """What is wrong with a JSON, TOML or Python file that was valid before this change, and is not after it.

        The file is parsed when this is first asked for. It is None if the rules do not permit reading the file,
        and for a file of more than 1 MiB, or 32 MiB if it is JSON.
        """
        from treehold._text import syntax  # Few programs need the parsers.

        language = syntax.language_of(self.path)
        if language is None or language != syntax.language_of(self._old_path) or self._contents.withheld:
            return None
        for path, entry in ((self._old_path, self._before), (self.path, self._after)):
            if entry is None or entry.kind is not Kind.FILE or not entry.id:
                return None
            if entry.size > syntax.MAX_SIZES[language] or not self._contents.permits(path, entry):
                return None
        if same_content(self._before, self._after):
            return None
        error = syntax.find_syntax_error(language, self._read(self._after))
        if error is None or syntax.find_syntax_error(language, self._read(self._before)) is not None:
            return None
        return error

    @cached_property
    def _rendered(self) -> _Rendered:
        return self._render(exact=False)

    @property
    def _old_path(self) -> str:
        return self.moved_from or self.path

    def _render(self, *, exact: bool) -> _Rendered:
        """Compute the diff. An `exact` one holds the files' own bytes, so that it can be applied."""
        if self._contents.withheld:
            return _Rendered(omission=self._contents.withheld)
        old = _unless_directory(self._before)
        new = _unless_directory(self._after)
        sides = [(path, entry) for path, entry in ((self._old_path, old), (self.path, new)) if entry]

        if not all(self._contents.permits(path, entry) for path, entry in sides):
            return _Rendered(omission=Omission.DENIED)
        if not sides or not all(entry.id for _, entry in sides):
            return _Rendered(omission=Omission.METADATA_ONLY)
        if same_content(old, new):
            return _Rendered(git_section(self._old_path, self.path, old, new, ""), Omission.METADATA_ONLY)
        if any(entry.size > self._contents.max_text_bytes for _, entry in sides):
            return _Rendered(omission=Omission.TOO_LARGE)
        return self._render_content(old, new, exact=exact)

    def _render_content(self, old: Entry | None, new: Entry | None, *, exact: bool) -> _Rendered:
        old_data = self._read(old)
        new_data = self._read(new)
        old_text = _as_text(old_data, exact=exact)
        new_text = _as_text(new_data, exact=exact)
        if old_text is None or new_text is None:
            return _Rendered(omission=Omission.BINARY)

        if old is not None and new is not None and old.kind is not new.kind:
            # git shows a file that became a symlink, or the reverse, as a deletion and an addition.
            deletion = unified_diff(old_text, "")
            addition = unified_diff("", new_text)
            text = git_section(self._old_path, self._old_path, old, None, deletion.text)
            text += git_section(self.path, self.path, None, new, addition.text)
            return _Rendered(text, lines_added=addition.added, lines_removed=deletion.removed)

        hunks = unified_diff(old_text, new_text)
        blob_ids = ""
        if old is not None and new is not None:
            if not hunks.text:
                return self._render(exact=True)  # Only the encoding changed, which the bytes will show.
            if exact:
                blob_ids = f"{blob_id(old_data)[:_BLOB_ID_LENGTH]}..{blob_id(new_data)[:_BLOB_ID_LENGTH]}"
        text = git_section(self._old_path, self.path, old, new, hunks.text, blob_ids)
        return _Rendered(text, lines_added=hunks.added, lines_removed=hunks.removed)

    def _render_binary(self) -> str:
        """Return the change in git's binary format. `_render` must have found that it may be shown."""
        old = _unless_directory(self._before)
        new = _unless_directory(self._after)
        return binary_section(self._old_path, self.path, old, new, self._read(old), self._read(new))

    def _read(self, entry: Entry | None) -> bytes:
        try:
            return b"" if entry is None else self._contents.objects.read(entry.id)
        except CorruptStoreError:
            if not self._contents.was_compacted():
                raise
            raise UnavailableError(
                "its diff is gone: the store has been compacted since.", path=self.path
            ) from None

    def to_dict(self, *, diff: bool = True) -> dict[str, Any]:
        """Return it as plain values. Without `diff`, all that needs the file's content is left out."""
        fields = plain_fields(self)
        if diff:
            fields |= {
                "diff": self.diff,
                "omission": plain(self.omission),
                "lines_added": self.lines_added,
                "lines_removed": self.lines_removed,
                "hunks": plain(self.hunks),
            }
        return fields


def sides_of(change: FileChange) -> tuple[Entry | None, Entry | None]:
    """Return the entries before and after a change. They are not part of the public API."""
    return change._before, change._after


def alters_occurrences(change: FileChange, text: str) -> bool:
    """Return whether a change alters how often a file holds some text. Ignored and denied files are not read."""
    contents = change._contents
    old = _unless_directory(change._before)
    new = _unless_directory(change._after)
    if contents.withheld or same_content(old, new):
        return False
    for path, entry in ((change._old_path, old), (change.path, new)):
        if entry is None:
            continue
        if entry.exclusion is not None or not entry.id or entry.size > _MAX_SEARCHED_BYTES:
            return False
        if not contents.permits(path, entry):
            return False
    before, after = ((_as_text(change._read(entry), exact=False) or "").count(text) for entry in (old, new))
    return before != after


def _unless_directory(entry: Entry | None) -> Entry | None:
    return None if entry is None or entry.is_directory else entry


def _as_text(data: bytes, *, exact: bool) -> str | None:
    """Return a file's text, or None if it is binary. `exact` text stands for its bytes one for one."""
    if exact:
        return data.decode("utf-8", "surrogateescape") if is_text(data) else None
    decoded = decode(data)
    return None if decoded is None else decoded.text
