"""A real disk that counts, and that can be made to fail."""

import contextlib
import errno
import os
import subprocess
import sys
import time
import unicodedata

import pytest

from treehold import LocalFileSystem

MUTATING = ("create", "mkdir", "symlink", "hardlink", "rename", "exchange", "remove", "chmod", "sync")


class Watched(LocalFileSystem):
    """Logs each call, and passes it to `before` first. With `settled`, no timestamp is too recent."""

    def __init__(self, root, before=None, *, settled=False, can_exchange=True):
        super().__init__(root)
        self.calls, self.before = [], before
        self._settled, self._can_exchange = settled, can_exchange
        for name in (*MUTATING, "read", "scan", "stat"):
            setattr(self, name, self._logged(name, getattr(self, name)))

    def _logged(self, name, method):
        def call(path, *arguments):
            self.calls.append((name, path))
            if self.before is not None:
                self.before(name, path, *arguments)
            return method(path, *arguments)

        return call

    def settled_ns(self):
        return time.time_ns() if self._settled else super().settled_ns()

    def exchange(self, first, second):
        if not self._can_exchange:
            raise OSError(errno.ENOTSUP, "no exchange here")
        super().exchange(first, second)

    def paths(self, name):
        return [path for called, path in self.calls if called == name]


class Nth:
    """A `before` hook that calls `fault` at the nth mutating call, and at all later ones if `persistent`."""

    def __init__(self, n, fault, persistent=False):
        self.left, self.fault, self.persistent = n, fault, persistent

    @property
    def has_fired(self):
        return self.left <= 0

    def __call__(self, name, *_):
        if name in MUTATING:
            self.left -= 1
            if self.left == 0 or (self.persistent and self.left < 0):
                self.fault()


def once(wanted, action):
    """A `before` hook that calls `action` before the first call for which `wanted(name, path, ...)` holds."""
    waiting = [action]

    def hook(*call):
        if waiting and wanted(*call):
            waiting.pop()()

    return hook


def io_error():
    raise OSError(errno.EIO, os.strerror(errno.EIO))


def interrupt():
    raise KeyboardInterrupt


@contextlib.contextmanager
def mounted(directory, kind, options="defaults"):
    directory.mkdir()
    command = ["mount", "-t", kind, "-o", options, kind, directory]
    if sys.platform != "linux" or os.geteuid() or subprocess.run(command, capture_output=True).returncode:
        pytest.skip(f"cannot mount {kind} here")
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


class Folding(LocalFileSystem):
    """As HFS+ is: it finds a name in any case or Unicode form, and stores new ones decomposed."""

    def __init__(self, root):
        super().__init__(root)
        self._directory = root

    def _enter(self, path):
        real = []
        for name in path.split("/"):
            try:
                present = os.listdir(os.path.join(self._directory, *real))
            except OSError:
                present = []
            name = unicodedata.normalize("NFD", name)
            real.append(next((other for other in present if other.lower() == name.lower()), name))
        return super()._enter("/".join(real))


@contextlib.contextmanager
def formatted(directory, mkfs, kind):
    """An 8 MiB image that the command `mkfs` formats, mounted through a loop device."""
    directory.mkdir()
    image = directory.with_suffix(".img")
    with open(image, "wb") as file:
        file.truncate(8 << 20)
    for command in ([*mkfs.split(), image], ["mount", "-t", kind, "-o", "loop", image, directory]):
        try:
            subprocess.run(command, capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip(f"cannot make and mount {kind} here: it takes root, a loop device and `{mkfs}`")
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)
