"""Parsing the `*** Begin Patch` envelope, the format of OpenAI's `apply_patch` tool."""

import re

from treehold._text.patch.model import FilePatch, PatchHunk, syntax_error

BEGIN = "*** Begin Patch"
END = "*** End Patch"
_DIRECTIVE_PREFIX = "*** "
_MORE_CHANGES = re.compile(r"\s*\*\*\* (Begin Patch|\w+ File:)|@@|diff --git |\+\+\+ ")
_MARKER = re.compile(r"\s*\*\*\* (End Patch|End of File|(Add|Update|Delete) File:|Move to:|Environment ID:)")
_RANGE = re.compile(r" -\d[\d,]*( \+|\s*$|\s*@@)| -\S* \+\S* @@")


def parse_envelope(lines: list[str], begin: int) -> list[FilePatch]:
    """Parse the envelope that `lines[begin]` opens. The lines have no line feeds."""
    patches: list[FilePatch] = []
    ends = [index for index in range(begin, len(lines)) if lines[index].strip() == END]
    for index in range(begin + 1, len(lines)):
        line = lines[index].removesuffix("\r")
        is_indented = line[:1].isspace() and _is_indented_marker(
            patches, line, is_last_end=[index] == ends[-1:]
        )
        if is_indented or line.startswith(_DIRECTIVE_PREFIX):
            _drop_separating_lines(patches, lines, index)
            is_end = line.strip() == END
            if not is_end:
                _add_directive(patches, line.strip(), index)
            if patches and (is_indented or (is_end and lines[begin][0].isspace())):
                patches[-1].has_indented_marker = True
            if is_end:
                _refuse_more_changes(lines, index + 1)
                return patches
        elif _follows_end_of_file(patches) and not line.strip():
            continue
        elif line or (patches and patches[-1].hunks):
            _add_body_line(patches, line, index)
    raise syntax_error(len(lines) - 1, f"it ends without {END!r}, so it may have been cut short.")


def _is_indented_marker(patches: list[FilePatch], line: str, *, is_last_end: bool) -> bool:
    """Return whether a line that starts with a blank is a marker.

    Among a file's hunks it could be context, and is taken for that unless the file's own marker was indented too.
    """
    if not _MARKER.match(line):
        return False
    is_among_hunks = _is_updating(patches) and not _follows_end_of_file(patches)
    return is_last_end or not is_among_hunks or patches[-1].has_indented_marker


def _is_updating(patches: list[FilePatch]) -> bool:
    return bool(patches and patches[-1].old_path and patches[-1].new_path)


def _follows_end_of_file(patches: list[FilePatch]) -> bool:
    return bool(patches and patches[-1].hunks and patches[-1].hunks[-1].is_at_end)


def _refuse_more_changes(lines: list[str], start: int) -> None:
    """Refuse changes after the end of the envelope, which would be dropped in silence."""
    for index in range(start, len(lines)):
        if _MORE_CHANGES.match(lines[index]):
            raise syntax_error(index, f"more follows {END!r}. Put all the files in one envelope.")


def _add_directive(patches: list[FilePatch], line: str, index: int) -> None:
    """Act on a line such as `*** Update File: PATH`."""
    name, _, path = line.removeprefix(_DIRECTIVE_PREFIX).partition(":")
    path = path.strip()
    if name == "Environment ID" and not patches:
        return  # Codex uses it to choose a workspace, which the caller has done.
    if name == "End of File" and patches and patches[-1].hunks:
        patches[-1].hunks[-1].is_at_end = True
    elif name == "Move to" and path and _is_updating(patches):
        patches[-1].new_path = path
    elif name in ("Add File", "Update File", "Delete File") and path:
        old_path = None if name == "Add File" else path
        new_path = None if name == "Delete File" else path
        patches.append(FilePatch(old_path, new_path, style="envelope"))
    else:
        raise syntax_error(index, f"{line[:80]!r} is not expected here.")


def _add_body_line(patches: list[FilePatch], line: str, index: int) -> None:
    """Add an anchor, or a line of a hunk, to the latest file."""
    if not patches or patches[-1].new_path is None:
        raise syntax_error(index, "a line such as '*** Update File: PATH' must come first.")
    patch = patches[-1]
    if patch.old_path is None:
        tag = line[:1] or "+"
        if tag != "+":
            raise syntax_error(index, "it must start with '+'.")
    elif line.startswith("@@"):
        _add_anchor(patch, line)
        return
    else:
        tag = line[:1] or " "
        if tag not in " -+":
            raise syntax_error(index, "it must start with a space, '-' or '+'.")
    if not patch.hunks:
        patch.hunks.append(PatchHunk())
    patch.hunks[-1].lines.append((tag, line[1:] + "\n"))


def _add_anchor(patch: FilePatch, line: str) -> None:
    """Act on an `@@` line, which starts a hunk unless it follows another such line."""
    if not patch.hunks or patch.hunks[-1].lines:
        patch.hunks.append(PatchHunk())
    anchor = anchor_in(line)
    if anchor:
        patch.hunks[-1].anchors.append(anchor)


def anchor_in(line: str) -> str:
    """Return the text by which an `@@` line names a place, which may be empty."""
    rest = line.removeprefix("@@")
    # Some models write a unified range here, which names no line of the file.
    anchor = rest.partition("@@")[2] if _RANGE.match(rest) else rest.removesuffix("@@")
    return anchor.strip()


def _drop_separating_lines(patches: list[FilePatch], lines: list[str], index: int) -> None:
    """Take the empty lines before a directive out of the last hunk, because they only separate files."""
    if not patches or not patches[-1].hunks or _follows_end_of_file(patches):
        return
    hunk_lines = patches[-1].hunks[-1].lines
    while hunk_lines and lines[index - 1] in ("", "\r"):
        hunk_lines.pop()
        index -= 1
