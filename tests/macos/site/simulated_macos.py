"""Makes treehold, on Linux, take the paths that it takes on macOS. treehold's own code knows nothing of this.

When one of treehold's modules imports `sys`, `os`, `fcntl`, `signal` or `ctypes`, it gets a stand-in that lacks what
only Linux has, and has what only macOS has. Other libraries get the real modules, because they would otherwise look
for macOS's own extensions. The tests get the stand-in for `sys`, so that their skips apply.

For the whole process, nothing in `/proc` can be opened, and a socket's path is at most 103 bytes.

This shows that treehold's logic holds under macOS's rules. It cannot show that a call into macOS's C library is
declared rightly, and watchfiles, which uses FSEvents on a Mac, still uses inotify.

Every subprocess loads this file, and some tests check what a process imports. So it imports little until it must.
"""

import builtins
import errno
import os
import sys

STATE_VARIABLE = "TREEHOLD_TEST_MACOS_STATE"
"""Names a directory that all the processes share, in which lowered birth times are noted."""
SITE_DIRECTORY = os.path.dirname(os.path.abspath(__file__))

_TESTS_DIRECTORY = os.path.dirname(os.path.dirname(SITE_DIRECTORY))
_STATE_DIRECTORY = os.environ.get(STATE_VARIABLE)
_MAX_SOCKET_PATH_BYTES = 103
_F_FULLFSYNC = 51
_MICROSECOND_NS = 1000
_CLOCK_REALTIME_COARSE = 5
_LINUX_ONLY = {
    "os": "O_PATH O_TMPFILE O_NOATIME O_DIRECT copy_file_range eventfd eventfd_write fdatasync getxattr listxattr "
    "memfd_create pidfd_open pipe2 posix_fadvise posix_fallocate removexattr sched_getaffinity setxattr splice",
    "fcntl": "F_GETLEASE F_SETLEASE F_SETSIG F_SETPIPE_SZ FICLONE",
    "signal": "pidfd_send_signal sigtimedwait sigwaitinfo",
    "select": "epoll",
}

drive_flushes = []
"""The inode number of the descriptor of each `F_FULLFSYNC` that this process has made."""

_real_import = builtins.__import__
_stand_ins = {}


def install():
    """Start the simulation in this process. It must come before treehold is imported."""
    if is_installed():
        return
    if "treehold" in sys.modules:
        raise RuntimeError("treehold has been imported already, as on Linux.")
    builtins.__import__ = _import
    sys.modules["inotify_simple"] = None  # This makes its import fail.
    sys.addaudithook(_audit)


def is_installed():
    """Return whether this process is in the simulation."""
    return builtins.__import__ is _import


class _StandIn:
    """A view of a module with some names changed and some missing. Patches to the real module show through."""

    __slots__ = ("_changed", "_missing", "_real")

    def __init__(self, real, changed, missing=()):
        object.__setattr__(self, "_real", real)
        object.__setattr__(self, "_changed", changed)
        object.__setattr__(self, "_missing", frozenset(missing))

    def __getattr__(self, name):
        # `__dict__` is passed on too, which is where `monkeypatch` finds the value to restore.
        if name in self._changed:
            return self._changed[name]
        if name in self._missing:
            raise AttributeError(f"macOS has no {name}")
        return getattr(self._real, name)

    def __setattr__(self, name, value):
        setattr(self._real, name, value)

    def __delattr__(self, name):
        delattr(self._real, name)


def _import(name, globals=None, locals=None, fromlist=(), level=0):
    module = _real_import(name, globals, locals, fromlist, level)
    if level or not globals or name not in _CHANGES:
        return module
    importer = globals.get("__name__") or ""
    is_product = importer.partition(".")[0] == "treehold"
    is_test = (globals.get("__file__") or "").startswith(_TESTS_DIRECTORY) and importer != __name__
    if not is_product and not (is_test and name == "sys"):
        return module
    if (name, importer) not in _stand_ins:
        missing = _LINUX_ONLY.get(name, "").split()
        _stand_ins[name, importer] = _StandIn(module, _CHANGES[name](importer), missing)
    return _stand_ins[name, importer]


def _audit(event, arguments):
    if event in ("open", "os.listdir", "os.scandir"):
        _refuse_proc(arguments[0])
    elif event in ("socket.bind", "socket.connect") and isinstance(arguments[1], str | bytes):
        _refuse_proc(arguments[1])
        if len(os.fsencode(arguments[1])) > _MAX_SOCKET_PATH_BYTES:
            raise OSError("AF_UNIX path too long")


def _refuse_proc(path):
    if isinstance(path, str | bytes | os.PathLike) and os.fsencode(path).startswith(b"/proc/"):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


# What each stand-in changes, given the name of the module that imports it


def _sys_changes(importer):
    # A test may have set it to pose as yet another system.
    return {"platform": "darwin"} if sys.platform == "linux" else {}


def _os_changes(importer):
    # Only this module reads birth times, and to find them for every `stat` would be slow.
    if importer != "treehold._posix.syscalls":
        return {}
    return {
        "lstat": lambda path, *, dir_fd=None: _apfs_stat(os.lstat(path, dir_fd=dir_fd), dir_fd, path),
        "fstat": lambda fd: _apfs_stat(os.fstat(fd), fd, ""),
    }


def _time_changes(importer):
    if importer != "treehold._posix.system":
        return {}
    import time

    # macOS stamps files by the clock that `time_ns` reads. Linux uses a coarser one.
    return {"time_ns": lambda: time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) - _MICROSECOND_NS}


def _fcntl_changes(importer):
    import fcntl

    def control(fd, command, *arguments):
        if command != _F_FULLFSYNC:
            return fcntl.fcntl(fd, command, *arguments)
        drive_flushes.append(os.fstat(fd).st_ino)
        return 0

    def refuse(*arguments):
        raise OSError(errno.ENOTTY, os.strerror(errno.ENOTTY))

    return {"F_FULLFSYNC": _F_FULLFSYNC, "fcntl": control, "ioctl": refuse}


def _ctypes_changes(importer):
    return {"CDLL": lambda name, **options: _MacLibc()}


def _subprocess_changes(importer):
    if importer != "treehold._posix.workers":
        return {}
    import subprocess

    class Popen(subprocess.Popen):
        """Starts the simulation in a worker, which reads neither `PYTHONPATH` nor `sitecustomize`."""

        def __init__(self, command, **options):
            command = list(command)
            if "-c" in command:
                start = f"import sys; sys.path.append({SITE_DIRECTORY!r}); import sitecustomize\n"
                program = command.index("-c") + 1
                command[program] = start + command[program]
            super().__init__(command, **options)

    return {"Popen": Popen}


_CHANGES = {
    "sys": _sys_changes,
    "os": _os_changes,
    "time": _time_changes,
    "fcntl": _fcntl_changes,
    "ctypes": _ctypes_changes,
    "subprocess": _subprocess_changes,
    "signal": lambda importer: {},
    "select": lambda importer: {},
}


# The C library


def _linux_libc():
    import ctypes

    if "libc" not in _stand_ins:
        _stand_ins["libc"] = ctypes.CDLL(None, use_errno=True)
    return _stand_ins["libc"]


def _fail(number):
    import ctypes

    ctypes.set_errno(number)
    return -1


class _MacLibc:
    """The functions of macOS's C library that treehold calls, made from Linux's. It has no others."""

    def renameatx_np(self, source_fd, source, destination_fd, destination, flags):
        # RENAME_SWAP and RENAME_EXCL are Linux's RENAME_EXCHANGE and RENAME_NOREPLACE.
        linux_flags = {2: 2, 4: 1}.get(flags)
        if linux_flags is None:
            return _fail(errno.EINVAL)
        return _linux_libc().renameat2(source_fd, source, destination_fd, destination, linux_flags)

    def fstatfs(self, fd, buffer):
        """Name the filesystem, in the `f_fstypename` of a `struct statfs`."""
        buffer[72:77] = b"apfs\0"
        return 0

    def fclonefileat(self, source_fd, directory_fd, name, flags):
        """Copy a file with its mode and times, as APFS can always do."""
        try:
            source = os.fstat(source_fd)
            fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory_fd)
            try:
                copied = 0
                while count := os.sendfile(fd, source_fd, copied, 1 << 24):
                    copied += count
                os.fchmod(fd, source.st_mode & 0o777)
                os.utime(fd, ns=(source.st_atime_ns, source.st_mtime_ns))
            finally:
                os.close(fd)
        except OSError as error:
            return _fail(error.errno)
        return 0

    def fcopyfile(self, source_fd, destination_fd, state, flags):
        """Copy the extended attributes of a file."""
        try:
            for name in os.listxattr(source_fd):
                os.setxattr(destination_fd, name, os.getxattr(source_fd, name))
        except OSError as error:
            return _fail(error.errno)
        return 0


# Birth times


def _apfs_stat(found, directory_fd, name):
    """Return a `stat` result under APFS's rules.

    An inode number is never given out again, times are exact, and an earlier mtime lowers the birth time for good.
    """
    true_birth_ns = _linux_birth_ns(directory_fd, name)
    if not true_birth_ns:
        return _StandIn(found, {"st_birthtime": 0.0})
    inode = (true_birth_ns << 32) + found.st_ino
    birth_ns = _lowest_time(f"{found.st_dev}-{inode}", true_birth_ns, found.st_mtime_ns)
    mtime_ns = found.st_mtime_ns
    if mtime_ns == true_birth_ns:
        mtime_ns += _MICROSECOND_NS  # Linux's clock gave the making and the writing the same time.
    return _StandIn(found, {"st_ino": inode, "st_birthtime": birth_ns / 1e9, "st_mtime": mtime_ns / 1e9})


def _linux_birth_ns(directory_fd, name):
    import ctypes
    import struct

    current_directory, no_follow_or_empty_path, birth_time, birth_time_offset = -100, 0x1100, 0x800, 80
    buffer = ctypes.create_string_buffer(256)
    start = current_directory if directory_fd is None else directory_fd
    failed = _linux_libc().statx(start, os.fsencode(name), no_follow_or_empty_path, birth_time, buffer)
    if failed or not struct.unpack_from("I", buffer)[0] & birth_time:
        return 0
    seconds, nanoseconds = struct.unpack_from("qI", buffer, birth_time_offset)
    return seconds * 10**9 + nanoseconds


def _lowest_time(key, birth_ns, mtime_ns):
    """Return the lowest of an entry's birth time and of all the mtimes that any process has seen it with."""
    notes = os.path.join(_STATE_DIRECTORY, key)
    if mtime_ns < birth_ns:
        os.makedirs(os.path.join(notes, str(mtime_ns)), exist_ok=True)
    if not os.path.isdir(notes):
        return birth_ns
    return min([birth_ns, *map(int, os.listdir(notes))])
