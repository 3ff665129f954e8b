"""Writing one file's section of a diff in git's format."""

import stat

from treehold._objects.entry import Entry, Kind
from treehold._text.diff import blob_id, quote_name

_NO_BLOB = "0" * 40


def git_section(
    old_path: str, new_path: str, old: Entry | None, new: Entry | None, hunks: str, blob_ids: str = ""
) -> str:
    """Return the header lines and hunks for one file, or nothing if git would see no change.

    Args:
        old_path: The file's path before the change.
        new_path: Its path after the change.
        old: Its entry before, or None if it was added.
        new: Its entry after, or None if it was deleted.
        hunks: The unified hunks or the binary patch, if its content changed.
        blob_ids: The git ids for the `index` line, as `old..new`.
    """
    old_name = quote_name("a/" + old_path)
    new_name = quote_name("b/" + new_path)
    lines = _mode_lines(old, new)
    if old_path != new_path:
        if not hunks:
            lines.append("similarity index 100%")
        lines += [f"rename from {quote_name(old_path)}", f"rename to {quote_name(new_path)}"]
    if blob_ids and old is not None and new is not None and _git_mode(old) == _git_mode(new):
        lines.append(f"index {blob_ids} {_git_mode(new)}")
    elif blob_ids:
        lines.append(f"index {blob_ids}")
    if hunks.startswith("@@"):
        lines += [f"--- {_side_name(old_name, old)}", f"+++ {_side_name(new_name, new)}"]
    if not lines:
        return ""
    return "\n".join([f"diff --git {old_name} {new_name}", *lines, hunks])


def binary_section(
    old_path: str, new_path: str, old: Entry | None, new: Entry | None, old_data: bytes, new_data: bytes
) -> str:
    """Return one file's section in git's binary format. The data of a missing side is empty."""
    from treehold._text.patch.binary import format_binary

    if old is not None and new is not None and old.kind is not new.kind:
        deletion = binary_section(old_path, old_path, old, None, old_data, b"")
        return deletion + binary_section(new_path, new_path, None, new, b"", new_data)
    old_id = _NO_BLOB if old is None else blob_id(old_data)
    new_id = _NO_BLOB if new is None else blob_id(new_data)
    return git_section(old_path, new_path, old, new, format_binary(old_data, new_data), f"{old_id}..{new_id}")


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
