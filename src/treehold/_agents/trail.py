"""What the hook's client remembers of a conversation between events: its latest prompt, and its roots.

A root's watcher knows only its own root, but a turn can begin in one root and go on in another. The trail is kept
beside the stores. It is only an aid, so an event is still handled if its trail cannot be read or written.
"""

import json
import os
import time

from blake3 import blake3

from treehold._agents.events import Event
from treehold._store.location import stores_directory

_MAX_AGE_SECONDS = 14 * 24 * 60 * 60
_DIGEST_LENGTH = 32


class Trail:
    """One conversation's file, with a JSON object on each line. Hooks run at once, so they only ever append to it.

    Attributes:
        roots: The roots that it has worked in, oldest first.
        prompt: The fields of `Event` that describe its latest prompt, if it has had one.
        problem: Why the turn since that prompt is unprotected, if it is.
    """

    def __init__(self, author: str) -> None:
        name = blake3(ascii(author).encode()).hexdigest()[:_DIGEST_LENGTH]
        self._path = os.path.join(_trails_directory(), name)
        self.roots: list[str] = []
        self.prompt: dict[str, str] = {}
        self.problem = ""
        for entry in self._read():
            if "root" in entry and entry["root"] not in self.roots:
                self.roots.append(entry["root"])
            elif "prompt" in entry:
                self.prompt = entry
                self.problem = ""
            elif "problem" in entry:
                self.problem = entry["problem"]

    def add_prompt(self, event: Event) -> None:
        """Note a new prompt."""
        self.prompt = {"prompt": event.prompt, "prompt_key": os.urandom(8).hex()}
        self._append(self.prompt)

    def add_problem(self, problem: str) -> None:
        """Note why the turn is unprotected."""
        self._append({"problem": problem})

    def add_root(self, root: str) -> None:
        """Note a root, unless it is known."""
        if root not in self.roots:
            self.roots.append(root)
            self._append({"root": root})

    def delete(self) -> None:
        """Forget the conversation."""
        try:  # noqa: SIM105, as contextlib is slow to import.
            os.unlink(self._path)
        except OSError:
            pass

    def _read(self) -> list[dict[str, str]]:
        try:
            with open(self._path, "rb") as file:
                return [json.loads(line) for line in file]
        except OSError:
            return []
        except ValueError:
            self.delete()  # A write was cut off.
            return []

    def _append(self, entry: dict[str, str]) -> None:
        try:
            os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
            with open(self._path, "a") as file:
                file.write(json.dumps(entry) + "\n")
        except OSError:
            pass


def delete_old_trails() -> None:
    """Delete the trails of the conversations that ended long ago without saying so."""
    try:
        for entry in list(os.scandir(_trails_directory())):
            if entry.stat().st_mtime < time.time() - _MAX_AGE_SECONDS:
                os.unlink(entry.path)
    except OSError:
        pass


def _trails_directory() -> str:
    return os.path.join(os.path.dirname(stores_directory()), "conversations")
