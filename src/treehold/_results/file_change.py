"""One path's change, and its diff."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from treehold._errors import CorruptStoreError, UnavailableError
from treehold._objects.blobs import Objects
from treehold._objects.entry import Entry, Kind, same_content
from treehold._text.diff import UnifiedDiff, blob_id, quote_name, unified_diff
from treehold._text.encoding import decode, is_text

MAX_TEXT_BYTES = 1_000_000
_NO_HUNKS = UnifiedDiff("", 0, 0)


class Effect(StrEnum):
    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"
    MOVED = "moved"


class Omission(StrEnum):
    """Why a change has no text diff."""

    BINARY = "binary"
    TOO_LARGE = "too_large"
    METADATA_ONLY = "metadata_only"
    KEPT_ASIDE = "kept_aside"
    DENIED = "denied"
    NOT_RECORDED = "not_recorded"


class ContentSource(NamedTuple):
    """Where the two sides of a change are read from."""

    objects: Objects
    max_text_bytes: int = MAX_TEXT_BYTES
    withheld: Omission | None = None
    was_swept: Callable[[], bool] = bool
    """Whether the store has been compacted since the change was described."""
    may_read: Callable[[str, Kind], bool] | None = None


@dataclass(frozen=True)
class FileChange:
    path: str
    kind: Kind
    """What it is now, or was if it has been deleted."""
    effect: Effect
    moved_from: str | None
    _before: Entry | None = field(repr=False)
    _after: Entry | None = field(repr=False)
    _contents: ContentSource = field(repr=False, compare=False)

    @property
    def diff(self) -> str | None:
        """A git-style diff of this path, decoded for reading; None if there is an `omission`."""
        return None if self.omission else self._rendered[0]

    @property
    def omission(self) -> Omission | None:
        return self._rendered[1]

    @property
    def lines_added(self) -> int:
        return self._rendered[2]

    @property
    def lines_removed(self) -> int:
        return self._rendered[3]

    @cached_property
    def _rendered(self) -> tuple[str, Omission | None, int, int]:
        return self._render(exact=False)

    def _render(self, *, exact: bool) -> tuple[str, Omission | None, int, int]:
        """The diff, its omission, and the lines added and removed. An `exact` diff holds the files' bytes."""
        if self._contents.withheld:
            return "", self._contents.withheld, 0, 0
        old, new = (
            None if side is None or side.is_directory else side for side in (self._before, self._after)
        )
        source = self.moved_from or self.path
        if old is None and new is None:
            return "", Omission.METADATA_ONLY, 0, 0
        may_read = self._contents.may_read
        if may_read and any(
            side and not may_read(path, side.kind) for path, side in ((source, old), (self.path, new))
        ):
            return "", Omission.DENIED, 0, 0
        if any(side is not None and not side.id for side in (old, new)):
            return "", Omission.METADATA_ONLY, 0, 0
        if same_content(old, new):
            return _section(source, self.path, old, new, _NO_HUNKS), Omission.METADATA_ONLY, 0, 0
        if max(side.size for side in (old, new) if side) > self._contents.max_text_bytes:
            return "", Omission.TOO_LARGE, 0, 0
        old_data, new_data = self._data(old), self._data(new)
        old_text, new_text = _text(old_data, exact), _text(new_data, exact)
        blobs = f"{blob_id(old_data)[:12]}..{blob_id(new_data)[:12]}" if exact and old and new else ""
        if old_text is None or new_text is None:
            return "", Omission.BINARY, 0, 0
        if old is None or new is None or old.kind is new.kind:
            hunks = unified_diff(old_text, new_text)
            if old is not None and new is not None and not hunks.text:
                return self._render(exact=True)  # only the encoding changed
            return _section(source, self.path, old, new, hunks, blobs), None, hunks.added, hunks.removed
        going, coming = unified_diff(old_text, ""), unified_diff("", new_text)
        text = _section(source, source, old, None, going) + _section(self.path, self.path, None, new, coming)
        return text, None, coming.added, going.removed

    def _data(self, entry: Entry | None) -> bytes:
        try:
            return b"" if entry is None else self._contents.objects.read(entry.id)
        except CorruptStoreError:
            if not self._contents.was_swept():
                raise
            raise UnavailableError(
                "its diff is gone: the store has been compacted since.", path=self.path
            ) from None


def _text(data: bytes, exact: bool) -> str | None:
    if exact:
        return data.decode("utf-8", "surrogateescape") if is_text(data) else None
    decoded = decode(data)
    return None if decoded is None else decoded.text


def _git_mode(entry: Entry) -> str:
    if entry.kind is Kind.SYMLINK:
        return "120000"
    return "100755" if entry.mode & 0o100 else "100644"


def _section(
    source: str, path: str, old: Entry | None, new: Entry | None, hunks: UnifiedDiff, blobs: str = ""
) -> str:
    a, b = quote_name("a/" + source), quote_name("b/" + path)
    lines = []
    if old is None and new is not None:
        lines.append(f"new file mode {_git_mode(new)}")
    elif new is None and old is not None:
        lines.append(f"deleted file mode {_git_mode(old)}")
    elif old is not None and new is not None and _git_mode(old) != _git_mode(new):
        lines += [f"old mode {_git_mode(old)}", f"new mode {_git_mode(new)}"]
    if source != path:
        lines += [] if hunks.text else ["similarity index 100%"]
        lines += [f"rename from {quote_name(source)}", f"rename to {quote_name(path)}"]
    if blobs and old is not None and new is not None:
        lines.append(f"index {blobs}" + f" {_git_mode(new)}" * (_git_mode(old) == _git_mode(new)))
    if hunks.text:
        # A tab ends a name that holds a space.
        lines.append("--- " + (a + "\t" * (" " in a) if old else "/dev/null"))
        lines.append("+++ " + (b + "\t" * (" " in b) if new else "/dev/null"))
    return "\n".join([f"diff --git {a} {b}", *lines, hunks.text]) if lines else ""


def sides_of(change: FileChange) -> tuple[Entry | None, Entry | None]:
    """Return the entries before and after a change. They are not part of the public API."""
    return change._before, change._after
