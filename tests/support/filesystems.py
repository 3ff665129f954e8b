"""Backends on a real disk that log their calls or can be made to fail, and real disks of other kinds."""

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
_IMAGE_BYTES = 8 << 20


class Watched(LocalFileSystem):
    """A local backend that logs its calls, and lets a test act just before each.

    Args:
        root: The directory.
        before: A hook, which is called with the name of the method and its arguments.
        settled: Treat no timestamp as too recent, so that the stat cache is trusted for files that are new.
        can_exchange: If False, `exchange` raises `ENOTSUP`, as it does on some disks.

    Attributes:
        calls: The name of the method and the first path of each call so far.
    """

    def __init__(self, root, before=None, *, settled=False, can_exchange=True):
        super().__init__(root)
        self.calls = []
        self.before = before
        self._trusts_new_timestamps = settled
        self._can_exchange = can_exchange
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
        """Return the present time if new timestamps are trusted, and otherwise the usual earlier one."""
        return time.time_ns() if self._trusts_new_timestamps else super().settled_ns()

    def exchange(self, first, second):
        """Swap two entries, unless this backend was told that it cannot."""
        if not self._can_exchange:
            raise OSError(errno.ENOTSUP, "no exchange here")
        super().exchange(first, second)

    def paths(self, name):
        """Return the first path of each call of one method so far."""
        return [path for called, path in self.calls if called == name]


class Folding(LocalFileSystem):
    """A backend like HFS+: it finds a name in any case or Unicode form, and stores new names decomposed."""

    def __init__(self, root):
        super().__init__(root)
        self._directory = root

    def _open_parent(self, path):
        stored_names = []
        for name in path.split("/"):
            directory = os.path.join(self._directory, *stored_names)
            stored_names.append(_stored_name(directory, name))
        return super()._open_parent("/".join(stored_names))


def _stored_name(directory, name):
    """Return the name under which a folding disk has an entry, or would store a new one."""
    decomposed = unicodedata.normalize("NFD", name)
    with contextlib.suppress(OSError):
        for existing in os.listdir(directory):
            if existing.lower() == decomposed.lower():
                return existing
    return decomposed


class Nth:
    """A `before` hook that calls `fault` at the nth mutating call, and at all later ones if `persistent`."""

    def __init__(self, n, fault, persistent=False):
        self.left = n
        self.fault = fault
        self.persistent = persistent

    @property
    def has_fired(self):
        """Whether the nth call has been reached."""
        return self.left <= 0

    def __call__(self, name, *_):
        """Count one call of the backend, and call `fault` if it is due."""
        if name in MUTATING:
            self.left -= 1
            if self.left == 0 or (self.persistent and self.left < 0):
                self.fault()


def once(wanted, action):
    """Return a `before` hook that calls `action` before the first call for which `wanted(name, path, ...)` holds."""
    has_fired = False

    def hook(*call):
        nonlocal has_fired
        if not has_fired and wanted(*call):
            has_fired = True
            action()

    return hook


def io_error():
    """Fail as a broken disk does."""
    raise OSError(errno.EIO, os.strerror(errno.EIO))


def interrupt():
    """Fail as if the user had pressed Ctrl+C."""
    raise KeyboardInterrupt


@contextlib.contextmanager
def mounted(directory, kind, options="defaults"):
    """Mount a filesystem that needs no device, such as tmpfs, on a new directory, or skip the test."""
    directory.mkdir()
    command = ["mount", "-t", kind, "-o", options, kind, directory]
    may_mount = sys.platform == "linux" and os.geteuid() == 0
    if not may_mount or subprocess.run(command, capture_output=True).returncode != 0:
        pytest.skip(f"cannot mount {kind} here")
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


@contextlib.contextmanager
def formatted(directory, mkfs, kind):
    """Format an 8 MiB image with the command `mkfs` and mount it on a new directory, or skip the test."""
    directory.mkdir()
    image = directory.with_suffix(".img")
    with open(image, "wb") as file:
        file.truncate(_IMAGE_BYTES)
    try:
        subprocess.run([*mkfs.split(), image], capture_output=True, check=True)
        subprocess.run(["mount", "-t", kind, "-o", "loop", image, directory], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"cannot make and mount {kind} here: it takes root, a loop device and `{mkfs}`")
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)
