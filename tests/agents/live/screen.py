"""An agent's interactive screen, in a tmux session inside the sandbox."""

import time
import uuid

from .sandbox import wait_until

_PASTE_WINDOW_SECONDS = 0.5
"""The agents take an Enter that comes sooner than this after other keys for a line break in pasted text."""
_DROPPED_KEY_SECONDS = 5


class Screen:
    """A terminal that runs one command. It is closed with the sandbox."""

    def __init__(self, sandbox, command, *, cwd=None, environment=None):
        self._sandbox = sandbox
        # A tmux server hands its own environment to every session, so each screen has a server of its own.
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-L", uuid.uuid4().hex[:8]]
        keep_last_words = ["set-option", "-g", "remain-on-exit", "on", ";"]
        new_session = ["new-session", "-d", "-x", "200", "-y", "100", "env", *command]
        sandbox.run([*self._tmux, *keep_last_words, *new_session], cwd=cwd, environment=environment)

    def text(self):
        """Return what is on the screen, and what has scrolled off it."""
        return self._control("capture-pane", "-p", "-J", "-S", "-")

    def wait_for(self, text, count=1):
        """Wait until the text is there `count` times."""
        wait_until(lambda: self.text().count(text) >= count, lambda: f"{text!r} never came:\n{self.text()}")

    def type(self, line):
        """Type a line, and send it."""
        count = self.text().count(line)
        self._control("send-keys", "-l", "--", line)
        self.wait_for(line, count + 1)
        time.sleep(_PASTE_WINDOW_SECONDS)
        self.press("Enter")

    def press(self, key):
        """Press a key, by the name that tmux has for it."""
        self._control("send-keys", key)

    def press_until(self, key, text):
        """Press a key until the text is there. An agent may drop a key that comes just as a menu opens."""
        pressed_at = None

        def has_worked():
            nonlocal pressed_at
            if text in self.text():
                return True
            if pressed_at is None or time.monotonic() > pressed_at + _DROPPED_KEY_SECONDS:
                self.press(key)
                pressed_at = time.monotonic()
            return False

        wait_until(has_worked, lambda: f"{text!r} never came:\n{self.text()}")

    def escape(self):
        self.press("Escape")

    def _control(self, *arguments):
        return self._sandbox.run([*self._tmux, *arguments]).stdout
