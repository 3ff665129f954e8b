"""Parsing the `*** Begin Patch` envelope."""

import re

from treehold._text.patch.model import FilePatch, PatchHunk, malformed

BEGIN, END = "*** Begin Patch", "*** End Patch"
_MORE = re.compile(r"\*\*\* (Begin Patch|\w+ File:)|@@|diff --git |\+\+\+ ")


def parse_envelope(lines: list[str], begin: int) -> list[FilePatch]:
    """`lines` have no endings, and `lines[begin]` opens the envelope."""
    patches: list[FilePatch] = []
    for number in range(begin + 1, len(lines)):
        line = lines[number].removesuffix("\r")
        if line.startswith("*** "):
            _drop_blank_ending(patches, lines, number)
        if line.rstrip() == END:
            for following in range(number + 1, len(lines)):
                if _MORE.match(lines[following]):
                    raise malformed(following, f"more follows {END!r}. Put all the files in one envelope.")
            return patches
        if line.startswith("*** "):
            _directive(patches, line.rstrip(), number)
        elif line or (patches and patches[-1].hunks):
            _body(patches[-1] if patches else None, line, number)
    raise malformed(len(lines) - 1, f"it ends without {END!r}, so it may have been cut short.")


def _directive(patches: list[FilePatch], line: str, number: int) -> None:
    name, _, path = line.removeprefix("*** ").partition(":")
    path = path.strip()
    is_updating = bool(patches and patches[-1].old_path and patches[-1].new_path)
    if name == "End of File" and patches and patches[-1].hunks:
        patches[-1].hunks[-1].is_at_end = True
    elif name == "Move to" and path and is_updating:
        patches[-1].new_path = path
    elif name in ("Add File", "Update File", "Delete File") and path:
        old, new = None if name == "Add File" else path, None if name == "Delete File" else path
        patches.append(FilePatch(old, new, style="envelope"))
    else:
        raise malformed(number, f"{line[:80]!r} is not expected here.")


def _body(patch: FilePatch | None, line: str, number: int) -> None:
    if patch is None or patch.new_path is None:
        raise malformed(number, "a line such as '*** Update File: PATH' must come first.")
    if line.startswith("@@") and patch.old_path is not None:
        if not patch.hunks or patch.hunks[-1].lines:
            patch.hunks.append(PatchHunk())
        # Some models write a unified range here, which names no line of the file.
        anchor = line[2:].partition("@@")[2] if line.startswith("@@ -") else line[2:].removesuffix("@@")
        patch.hunks[-1].anchors += [anchor.strip()] if anchor.strip() else []
        return
    tag = line[:1] or (" " if patch.old_path else "+")
    if tag not in (" -+" if patch.old_path else "+"):
        raise malformed(
            number, "it must start with " + ("a space, '-' or '+'." if patch.old_path else "'+'.")
        )
    if not patch.hunks:
        patch.hunks.append(PatchHunk())
    patch.hunks[-1].lines.append((tag, line[1:] + "\n"))


def _drop_blank_ending(patches: list[FilePatch], lines: list[str], number: int) -> None:
    """Empty lines before a directive only separate files."""
    while patches and patches[-1].hunks and patches[-1].hunks[-1].lines and lines[number - 1] in ("", "\r"):
        patches[-1].hunks[-1].lines.pop()
        number -= 1
