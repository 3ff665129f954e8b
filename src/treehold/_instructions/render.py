"""Rendering instruction files as text for a model, within a budget of bytes.

Files are given as a map from path to content. An absolute path is that of the global file.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

_RESTATED = "These instructions replace all earlier ones.\n\n"
_ADDED = "Instructions from {path}, for {scope}:"
_EDITED = "{path} has changed. These instructions, for {scope}, replace its earlier ones:"
_WITHDRAWN = "The instructions from {path} no longer apply."
_CUT = "[Cut to fit: {shown:,} of its {size:,} bytes are shown. Read {path} for the rest.]"
_LEFT_OUT = "[Cut to fit: {count:,} more not shown.{names}]\n\n"
_SAME = "The instructions from {path} apply here too."
_ROOM_FOR_DIGITS = 16
"""The note under a file that is cut grows by the digits of how much is shown."""


class Rendering(NamedTuple):
    """Text for a model."""

    text: str
    unnamed: frozenset[str] = frozenset()
    """The files that there was no room even to name."""


class _Section(NamedTuple):
    """The part of the text that is about one file."""

    heading: str
    path: str
    content: bytes
    """Empty for a file that is withdrawn."""

    def text(self, shown: int) -> str:
        """Return the section with only the first `shown` bytes of its content."""
        body = self.content[:shown].decode("utf-8", "ignore").rstrip("\n")
        lines = [self.heading]
        if body:
            lines.append(body)
        if shown < len(self.content):
            lines.append(_CUT.format(shown=shown, size=len(self.content), path=_display_name(self.path)))
        return "\n".join(lines) + "\n\n"

    def cut_text(self, spare: int) -> str:
        """Return the section cut short, so that it is at most `spare` bytes longer than with no content."""
        return self.text(max(0, min(spare - _ROOM_FOR_DIGITS, len(self.content) - 1)))


def render_all(files: Mapping[str, str], budget: int) -> str:
    """Return the text that gives a model all of these files."""
    return _fit("", _added_sections(files), budget).text


def render_changes(old: Mapping[str, str], new: Mapping[str, str], budget: int) -> Rendering | None:
    """Return a message that tells a model which instruction files were added, changed or withdrawn.

    It has at most `budget` bytes. If nothing changed, return None.
    """
    if list(old.items()) == list(new.items()):
        return None
    if old == new:  # Only the order has changed.
        return Rendering(_fit(_RESTATED, _added_sections(new), budget).text)
    sections = [_section(_WITHDRAWN, path, "") for path in old if path not in new]
    for path, content in new.items():
        if old.get(path) != content:
            sections.append(_section(_EDITED if path in old else _ADDED, path, content))
    rendering = _fit("", sections, budget)
    # If not even one can be named, holding them back would repeat this text for ever.
    return rendering if len(rendering.unnamed) < len(sections) else Rendering(rendering.text)


def same_as(path: str) -> str:
    """Return what stands for a file's content under each of its further names."""
    return _SAME.format(path=_display_name(path))


def _added_sections(files: Mapping[str, str]) -> list[_Section]:
    return [_section(_ADDED, path, content) for path, content in files.items()]


def _section(heading_template: str, path: str, content: str) -> _Section:
    heading = heading_template.format(path=_display_name(path), scope=_scope(path))
    return _Section(heading, path, content.encode("utf-8", "replace"))


def _scope(path: str) -> str:
    """Describe what the instructions in a file apply to."""
    if path.startswith("/"):
        return "all work"
    directory = path.rpartition("/")[0]
    return f"the files under {_display_name(directory)}/" if directory else "the whole project"


def _display_name(path: str) -> str:
    """Return a path as a model is shown it. It is not told where on the host the global file is."""
    if path.startswith("/"):
        return "the global file"
    return path if path.isprintable() else ascii(path)


def _fit(preamble: str, sections: Sequence[_Section], budget: int) -> Rendering:
    """Join sections into at most `budget` bytes, headings and notes included."""
    whole = {section: section.text(len(section.content)) for section in sections}
    room = budget + 1 - _size(preamble)  # The last newline is dropped.
    if _size(*whole.values()) <= room:
        return Rendering((preamble + "".join(whole.values()))[:-1])

    texts: dict[_Section, str] = {}
    too_long = []
    reserved = _size(_left_out_note(len(sections), []))
    latest_first = sections[::-1]  # Among sections of equal priority, the latest is kept.
    for section in sorted(latest_first, key=_priority):
        if _size(whole[section]) <= room - reserved:
            texts[section] = whole[section]
            room -= _size(whole[section])
        else:
            too_long.append(section)
    cut_texts, note = _shorten(too_long, room, reserved)
    texts |= cut_texts
    text = (preamble + "".join(texts.get(section, "") for section in sections) + note.text)[:-1]
    return Rendering(text.encode()[:budget].decode("utf-8", "ignore"), note.unnamed)


def _priority(section: _Section) -> tuple[bool, bool, int]:
    """Return the order in which to keep sections whole: withdrawals, the deepest files, the global file."""
    return bool(section.content), section.path.startswith("/"), -section.path.count("/")


def _shorten(sections: list[_Section], room: int, reserved: int) -> tuple[dict[_Section, str], Rendering]:
    """Return the texts of the sections that can be shown in part, and a note about the others.

    `reserved` is the size of the shortest such note.
    """
    first, *others = sections
    headings = {section: section.text(0) for section in sections}
    spare = room - _size(*headings.values())
    if spare >= 0:
        return headings | {first: first.cut_text(spare)}, Rendering("")
    # There is no room for all the headings. The first section may have half, and the note has the rest.
    spare = room // 2 - _size(headings[first])
    if spare > 0 and room // 2 >= reserved:
        text = first.cut_text(spare)
        return {first: text}, _list_left_out(others, room - _size(text))
    return {}, _list_left_out(sections, room)


def _list_left_out(sections: Sequence[_Section], room: int) -> Rendering:
    """Return one note for all these sections, which names as many of their files as it has room for."""
    named: list[str] = []
    for section in sections:
        if not section.content:
            continue
        if _size(_left_out_note(len(sections), [*named, section.path])) > room:
            break
        named.append(section.path)
    unnamed = frozenset(section.path for section in sections).difference(named)
    return Rendering(_left_out_note(len(sections), named), unnamed)


def _left_out_note(count: int, paths: Sequence[str]) -> str:
    names = [_display_name(path) for path in paths]
    if len(paths) < count:
        names.append("...")
    return _LEFT_OUT.format(count=count, names=f" Read {', '.join(names)}" if paths else "")


def _size(*texts: str) -> int:
    return sum(len(text.encode()) for text in texts)
