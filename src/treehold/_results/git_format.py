"""Writing one file's section of a diff in git's format."""

import stat

from treehold._objects.entry import Entry, Kind
from treehold._text.diff import quote_name


def git_section(
    old_path: str, new_path: str, old: Entry | None, new: Entry | None, hunks: str, blob_ids: str = ""
) -> str:
    """Return the header lines and hunks for one file, or nothing if git would see no change.

    Args:
        old_path: The file's path before the change.
        new_path: Its path after the change.
        old: Its entry before, or None if it was added.
        new: Its entry after, or None if it was deleted.
        hunks: The unified hunks, if its text changed.
        blob_ids: The abbreviated git ids for the `index` line, as `old..new`.
    """
    old_name = quote_name("a/" + old_path)
    new_name = quote_name("b/" + new_path)
    lines = _mode_lines(old, new)
    if old_path != new_path:
        if not hunks:
            lines.append("similarity index 100%")
        lines += [f"rename from {quote_name(old_path)}", f"rename to {quote_name(new_path)}"]
    if blob_ids and old is not None and new is not None:
        has_same_mode = _git_mode(old) == _git_mode(new)
        lines.append(f"index {blob_ids} {_git_mode(new)}" if has_same_mode else f"index {blob_ids}")
    if hunks:
        lines += [f"--- {_side_name(old_name, old)}", f"+++ {_side_name(new_name, new)}"]
    if not lines:
        return ""
    return "\n".join([f"diff --git {old_name} {new_name}", *lines, hunks])


def _mode_lines(old: Entry | None, new: Entry | None) -> list[str]:
    if old is None and new is not None:
        return [f"new file mode {_git_mode(new)}"]
    if old is not None and new is None:
        return [f"deleted file mode {_git_mode(old)}"]
    if old is not None and new is not None and _git_mode(old) != _git_mode(new):
        return [f"old mode {_git_mode(old)}", f"new mode {_git_mode(new)}"]
    return []


def _side_name(name: str, entry: Entry | None) -> str:
    if entry is None:
        return "/dev/null"
    # git ends a name that holds a space with a tab.
    return name + "\t" if " " in name else name


def _git_mode(entry: Entry) -> str:
    if entry.kind is Kind.SYMLINK:
        return "120000"
    return "100755" if entry.mode & stat.S_IXUSR else "100644"
