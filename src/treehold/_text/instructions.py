"""Instruction files as text for a model, within a budget of bytes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

_RESTATED = "These instructions replace all earlier ones.\n\n"
_ADDED = "Instructions from {path}, for {scope}:"
_EDITED = "{path} has changed. These instructions, for {scope}, replace its earlier ones:"
_WITHDRAWN = "The instructions from {path} no longer apply.\n\n"
_CUT = "[Cut to fit: {shown:,} of its {size:,} bytes are shown. Read {path} for the rest.]"


class _Section(NamedTuple):
    heading: str
    path: str
    content: bytes

    def text(self, shown: int) -> str:
        body = self.content[:shown].decode("utf-8", "ignore").rstrip("\n")
        note = (
            _CUT.format(shown=shown, size=len(self.content), path=self.path)
            if shown < len(self.content)
            else ""
        )
        return "\n".join(filter(None, (self.heading, body, note))) + "\n\n"


def whole(files: Mapping[str, str], budget: int) -> str:
    return _fitted("", [_section(_ADDED, *each) for each in files.items()], budget)


def difference(old: Mapping[str, str], new: Mapping[str, str], budget: int) -> str | None:
    if list(old.items()) == list(new.items()):
        return None
    if old == new:
        return _fitted(_RESTATED, [_section(_ADDED, *each) for each in new.items()], budget)
    sections = [
        _section(_EDITED if path in old else _ADDED, path, text)
        for path, text in new.items()
        if old.get(path) != text
    ]
    return _fitted(
        "".join(_WITHDRAWN.format(path=_name(path)) for path in old if path not in new), sections, budget
    )


def _section(heading: str, path: str, content: str) -> _Section:
    directory = path.rpartition("/")[0]
    scope = (
        "all work"
        if path.startswith("/")
        else f"the files under {_name(directory)}/"
        if directory
        else "the whole project"
    )
    return _Section(
        heading.format(path=_name(path), scope=scope), _name(path), content.encode("utf-8", "replace")
    )


def _name(path: str) -> str:
    """An absolute one is the global file, whose place is none of a model's business."""
    return "the global file" if path.startswith("/") else path if path.isprintable() else ascii(path)


def _fitted(start: str, sections: Sequence[_Section], budget: int) -> str:
    """The deepest files, and of those the latest, are kept whole first. The rest goes to the nearest that is cut."""

    def size(number: int, shown: int) -> int:
        return len(sections[number].text(shown).encode())

    numbers = range(len(sections))
    shown = [
        0 if size(n, 0) < size(n, len(sections[n].content)) else len(sections[n].content) for n in numbers
    ]
    left = budget - len(start.encode()) - sum(size(n, shown[n]) for n in numbers)
    nearest = sorted(numbers, key=lambda n: (sections[n].path.count("/"), n), reverse=True)
    for number in nearest:
        if (
            extra := size(number, length := len(sections[number].content)) - size(number, shown[number])
        ) <= left:
            shown[number], left = length, left - extra
    if cut := [number for number in nearest if shown[number] < len(sections[number].content)]:
        shown[cut[0]] = max(
            0, min(left - 16, len(sections[cut[0]].content) - 1)
        )  # the note grows by its digits
    return (start + "".join(section.text(count) for section, count in zip(sections, shown, strict=True)))[:-1]
