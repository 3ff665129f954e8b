"""Asking a person which hunks to take back, with the keys of `git add -p`."""

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from treehold import FileChange, Hunk, Omission, Step
from treehold._cli.output import report, terminal
from treehold._cli.output.diffs import hunk_text

_HELP = {
    "y": "take this hunk back",
    "n": "keep this hunk",
    "q": "keep this hunk and all that are undecided, and take back those that you have chosen",
    "a": "take back this hunk and the later undecided ones in the file",
    "d": "keep this hunk and the later undecided ones in the file",
    "j": "leave this hunk undecided, and see the next undecided one",
    "J": "leave this hunk undecided, and see the next one",
    "k": "leave this hunk undecided, and see the previous undecided one",
    "K": "leave this hunk undecided, and see the previous one",
    "g": "go to a hunk by its number",
    "/": "go to the next hunk that holds some text",
    "s": "split this hunk into smaller ones",
    "p": "print this hunk again",
    "?": "print this help",
}
_WHY_NOT_SHOWN = {Omission.BINARY: "binary", Omission.TOO_LARGE: "too large", Omission.KEPT_ASIDE: "ignored"}


def choose_hunks(step: Step, hunks: Sequence[Hunk]) -> list[Hunk]:
    """Ask about each of a step's hunks, file by file, and return those that are to be taken back."""
    changes: Mapping[str, FileChange] = {
        change.path: change for change in (*step.changes, *step.changes.kept_aside)
    }
    chosen: list[Hunk] = []
    chosen_paths: set[str] = set()
    directories = {directory for hunk in hunks for directory in _directories_above(hunk.path)}
    for path, own_hunks in itertools.groupby(hunks, key=lambda hunk: hunk.path):
        # Where a file has replaced a directory, or the reverse, what is beneath goes back with it.
        if not chosen_paths.isdisjoint(_directories_above(path)):
            continue
        change = changes[path]
        terminal.say((f"{change.effect} {report.change_name(change)}", "bold"))
        if path in directories:
            terminal.say("Taking this back also takes back every change beneath it.")
        if change.omission in _WHY_NOT_SHOWN:
            terminal.say(f"It is {_WHY_NOT_SHOWN[change.omission]}, so it is one hunk, which is not shown.")
        review = _FileReview(list(own_hunks))
        goes_on = review.run()
        chosen += review.chosen
        if review.chosen:
            chosen_paths.add(path)
        if not goes_on:
            break
    return chosen


def _directories_above(path: str) -> list[str]:
    return [str(directory) for directory in PurePosixPath(path).parents]


class _FileReview:
    """The decisions about one file's hunks."""

    def __init__(self, hunks: list[Hunk]) -> None:
        self._hunks = hunks
        self._decisions: dict[Hunk, bool] = {}
        self._index = 0
        self._must_print = True

    @property
    def chosen(self) -> list[Hunk]:
        """The hunks that are to be taken back."""
        return [hunk for hunk in self._hunks if self._decisions.get(hunk)]

    def run(self) -> bool:
        """Ask until every hunk is decided. Return False if the person quits, or the input ends."""
        while any(hunk not in self._decisions for hunk in self._hunks):
            hunk = self._hunks[self._index]
            if self._must_print:
                terminal.print_escaped(hunk_text(hunk))
            self._must_print = False
            keys = [key for key in _HELP if key != "s" or len(hunk.split()) > 1]
            answer = _ask(f"({self._index + 1}/{len(self._hunks)}) Take this hunk back [{','.join(keys)}]? ")
            if answer is None or answer[:1] == "q":
                return False
            if answer[:1] in keys:
                self._obey(answer[0], answer[1:].strip())
            elif answer:
                terminal.say(f"There is no key {answer[0]} here. Type ? for help.")
        return True

    def _obey(self, key: str, argument: str) -> None:
        hunks = self._hunks
        index = self._index
        later = range(index + 1, len(hunks))
        earlier = range(index - 1, -1, -1)
        if key in "ynad":
            self._decisions[hunks[index]] = key in "ya"
            if key in "ad":
                for hunk in hunks[index:]:
                    self._decisions.setdefault(hunk, key == "a")
            self._go_to(next(self._undecided([*later, *range(index)]), index))
        elif key in "jk":
            self._go_to(next(self._undecided(later if key == "j" else earlier), None))
        elif key in "JK":
            self._go_to(next(iter(later if key == "J" else earlier), None))
        elif key == "g":
            number = argument or _ask("Go to which hunk? ") or ""
            self._go_to(next((other for other in range(len(hunks)) if str(other + 1) == number), None))
        elif key == "/":
            text = argument or _ask("Search for what? ") or ""
            self._go_to(
                next((other for other in (*later, *range(index + 1)) if text in hunks[other].text), None)
            )
        elif key == "s":
            pieces = hunks[index].split()
            hunks[index : index + 1] = pieces
            terminal.say(f"Split into {len(pieces)} hunks.")
            self._go_to(index)
        elif key == "p":
            self._go_to(index)
        else:
            terminal.say(*(f"{key} - {text}" for key, text in _HELP.items()))

    def _undecided(self, indexes: Sequence[int]) -> Iterator[int]:
        return (index for index in indexes if self._hunks[index] not in self._decisions)

    def _go_to(self, index: int | None) -> None:
        if index is None:
            terminal.say("There is no such hunk.")
        else:
            self._index = index
            self._must_print = True


def _ask(question: str) -> str | None:
    """Return the person's answer, or None at the end of the input."""
    terminal.print_escaped(terminal.styled(question, "bold", sys.stdout))
    line = "" if sys.stdin is None else sys.stdin.readline()
    if not (line and sys.stdin.isatty()):
        terminal.say("")  # No terminal has echoed a line break.
    return line.strip() if line else None
