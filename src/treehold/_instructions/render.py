"""Instruction files as text for a model, within a budget of bytes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

_RESTATED = "These instructions replace all earlier ones.\n\n"
_ADDED = "Instructions from {path}, for {scope}:"
_EDITED = "{path} has changed. These instructions, for {scope}, replace its earlier ones:"
_WITHDRAWN = "The instructions from {path} no longer apply."
_CUT = "[Cut to fit: {shown:,} of its {size:,} bytes are shown. Read {path} for the rest.]"
_LEFT_OUT = "[Cut to fit: {count:,} more not shown.{names}]\n\n"
_SAME = "The instructions from {path} apply here too."


class Rendering(NamedTuple):
    text: str
    unnamed: frozenset[str] = frozenset()
    """The files that there was no room even to name."""


class _Section(NamedTuple):
    heading: str
    path: str
    content: bytes
    """Empty for a file that is withdrawn."""

    def text(self, shown: int) -> str:
        body = self.content[:shown].decode("utf-8", "ignore").rstrip("\n")
        note = (
            _CUT.format(shown=shown, size=len(self.content), path=_name(self.path))
            if shown < len(self.content)
            else ""
        )
        return "\n".join(filter(None, (self.heading, body, note))) + "\n\n"


def render_all(files: Mapping[str, str], budget: int) -> str:
    return _fitted("", [_section(_ADDED, *each) for each in files.items()], budget).text


def same_as(path: str) -> str:
    """What stands for the content under a file's further names."""
    return _SAME.format(path=_name(path))


def render_changes(old: Mapping[str, str], new: Mapping[str, str], budget: int) -> Rendering | None:
    if list(old.items()) == list(new.items()):
        return None
    if old == new:
        return Rendering(_fitted(_RESTATED, [_section(_ADDED, *each) for each in new.items()], budget).text)
    sections = [_section(_WITHDRAWN, path, "") for path in old if path not in new] + [
        _section(_EDITED if path in old else _ADDED, path, text)
        for path, text in new.items()
        if old.get(path) != text
    ]
    telling = _fitted("", sections, budget)
    # If not even one can be named, holding them back would repeat this text for ever.
    return telling if len(telling.unnamed) < len(sections) else Rendering(telling.text)


def _section(heading: str, path: str, content: str) -> _Section:
    directory = path.rpartition("/")[0]
    scope = (
        "all work"
        if path.startswith("/")
        else f"the files under {_name(directory)}/"
        if directory
        else "the whole project"
    )
    return _Section(heading.format(path=_name(path), scope=scope), path, content.encode("utf-8", "replace"))


def _name(path: str) -> str:
    """An absolute one is the global file, whose place is none of a model's business."""
    return "the global file" if path.startswith("/") else path if path.isprintable() else ascii(path)


def _fitted(start: str, sections: Sequence[_Section], budget: int) -> Rendering:
    """The deepest files, and of those the latest, are kept whole first. Headings and notes count too."""
    texts = {each: each.text(len(each.content)) for each in sections}
    left = budget + 1 - _size(start)  # the last newline is dropped
    if _size(*texts.values()) <= left:
        return Rendering((start + "".join(texts.values()))[:-1])
    nearest = list(reversed(sections))
    nearest.sort(key=lambda each: (bool(each.content), each.path[0] == "/", -each.path.count("/")))
    reserved = _size(_left_out(len(sections), []))
    cut = []
    for section in nearest:
        if _size(texts[section]) <= left - reserved:
            left -= _size(texts[section])
        else:
            cut.append(section)
            del texts[section]
    if (spare := left - _size(*(each.text(0) for each in cut))) >= 0:
        texts |= {each: each.text(0) for each in cut} | {cut[0]: _beginning(cut[0], spare)}
        note, unnamed = "", frozenset[str]()
    else:
        if (spare := left // 2 - _size(cut[0].text(0))) > 0 and left // 2 >= reserved:
            first = cut.pop(0)
            texts[first] = _beginning(first, spare)
            left -= _size(texts[first])
        note, unnamed = _summary(cut, left)
    text = (start + "".join(texts.get(each, "") for each in sections) + note)[:-1]
    return Rendering(text.encode()[:budget].decode("utf-8", "ignore"), unnamed)


def _beginning(section: _Section, spare: int) -> str:
    return section.text(max(0, min(spare - 16, len(section.content) - 1)))  # the note grows by its digits


def _summary(cut: Sequence[_Section], room: int) -> tuple[str, frozenset[str]]:
    """One note for them all, and the files that it has no room to name."""
    named: list[str] = []
    for path in (each.path for each in cut if each.content):
        if _size(_left_out(len(cut), [*named, path])) > room:
            break
        named.append(path)
    return _left_out(len(cut), named), frozenset(each.path for each in cut).difference(named)


def _left_out(count: int, paths: Sequence[str]) -> str:
    names = ", ".join([*map(_name, paths), *["..."] * (len(paths) < count)])
    return _LEFT_OUT.format(count=count, names=f" Read {names}" if paths else "")


def _size(*texts: str) -> int:
    return sum(len(text.encode()) for text in texts)
