"""The system calls that Python's `os` lacks, for Linux and macOS."""

import contextlib
import ctypes
import errno
import fcntl
import os
import signal
import struct
import sys
from typing import Any

_libc = ctypes.CDLL(None, use_errno=True)
_MAC = sys.platform == "darwin"
_NO_REPLACE, _EXCHANGE = (4, 2) if _MAC else (1, 2)
_NOT_SUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
_RENAMEAT2_NUMBER = {"x86_64": 316, "aarch64": 276, "riscv64": 276}.get(os.uname().machine)
_STATX_BTIME, _AT_NOFOLLOW_OR_EMPTY = 0x800, 0x100 | 0x1000
_OVERLAYFS = 0x794C7630
_FICLONE = 0x40049409


def _rename(flags: int, source_fd: int, source: str, destination_fd: int, destination: str) -> None:
    arguments = (source_fd, os.fsencode(source), destination_fd, os.fsencode(destination), flags)
    call: Any = getattr(_libc, "renameatx_np" if _MAC else "renameat2", None)
    if call is not None:
        failed = call(*arguments)
    elif sys.platform == "linux" and _RENAMEAT2_NUMBER:  # musl has no wrapper
        failed = _libc.syscall(_RENAMEAT2_NUMBER, *arguments)
    else:
        raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))
    if failed:
        number = errno.ENOTSUP if ctypes.get_errno() in _NOT_SUPPORTED else ctypes.get_errno()
        raise OSError(number, os.strerror(number))


def exchange(first_fd: int, first: str, second_fd: int, second: str) -> None:
    _rename(_EXCHANGE, first_fd, first, second_fd, second)


def rename_no_replace(source_fd: int, source: str, destination_fd: int, destination: str) -> None:
    try:
        return _rename(_NO_REPLACE, source_fd, source, destination_fd, destination)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
    # exFAT, FUSE and NFS reject the flag. A file made between these two calls is replaced.
    try:
        os.lstat(destination, dir_fd=destination_fd)
    except FileNotFoundError:
        return os.rename(source, destination, src_dir_fd=source_fd, dst_dir_fd=destination_fd)
    raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))


def descend(directory_fd: int, path: str, *, to_list: bool = False) -> int:
    """A handle on a directory beneath another, reached through no link; or -1, for any reason at all."""
    if sys.platform != "linux" or _RENAMEAT2_NUMBER is None:
        return -1
    # openat2, with RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS
    how = struct.pack(
        "QQQ", (os.O_RDONLY if to_list else os.O_PATH) | os.O_DIRECTORY | os.O_CLOEXEC, 0, 0x08 | 0x04
    )
    return int(_libc.syscall(437, directory_fd, os.fsencode(path), how, ctypes.c_size_t(len(how))))


def filesystem_type(fd: int) -> int:
    """Linux's magic number for the filesystem that holds `fd`; 0 elsewhere."""
    buffer = ctypes.create_string_buffer(256)
    if sys.platform != "linux" or _libc.fstatfs(fd, buffer):
        return 0
    return int(struct.unpack_from("l", buffer)[0]) & 0xFFFFFFFF


def identify(directory_fd: int, name: str) -> str:
    """The inode of an entry (of the directory itself if `name` is empty), and its time of birth.

    A freed inode is given out again at once, so alone it does not tell a new entry from an old one.
    The device is left out, because its number can change at a reboot.
    """
    found = os.lstat(name, dir_fd=directory_fd) if name else os.fstat(directory_fd)
    birth = born_ns(directory_fd, name)
    if name and not birth:
        return f"{found.st_ino}:{found.st_mtime_ns}?"  # the next best thing that a rename keeps
    return f"{found.st_ino}:{birth}"


def born_ns(directory_fd: int, name: str) -> int:
    """0 if the disk does not say."""
    if not hasattr(_libc, "statx"):
        found = os.lstat(name, dir_fd=directory_fd) if name else os.fstat(directory_fd)
        return int(getattr(found, "st_birthtime", 0) * 1e9)
    buffer = ctypes.create_string_buffer(256)
    failed = _libc.statx(directory_fd, os.fsencode(name), _AT_NOFOLLOW_OR_EMPTY, _STATX_BTIME, buffer)
    # overlayfs reports a new birth when it copies an entry up from a lower layer.
    if (
        failed
        or not struct.unpack_from("I", buffer)[0] & _STATX_BTIME
        or filesystem_type(directory_fd) == _OVERLAYFS
    ):
        return 0
    seconds, nanoseconds = struct.unpack_from("qI", buffer, 80)
    return int(seconds * 10**9 + nanoseconds)


def full_sync(fd: int) -> None:
    if sys.platform == "darwin":
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno not in _NOT_SUPPORTED:
            raise


def sync_disk(fd: int) -> None:
    """Make everything on the disk that holds `fd` durable."""
    if not hasattr(_libc, "syncfs"):
        os.sync()
    elif _libc.syncfs(fd):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def clone(source_fd: int, directory_fd: int, name: str) -> None:
    """Make a new file that shares its blocks with another until either is written."""
    if _MAC:
        if _libc.fclonefileat(source_fd, directory_fd, os.fsencode(name), 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory_fd)
    try:
        fcntl.ioctl(fd, _FICLONE, source_fd)
    except OSError:
        os.unlink(name, dir_fd=directory_fd)
        raise
    finally:
        os.close(fd)


def has_writer(fd: int) -> bool:
    """Whether the file is open for writing anywhere: Linux refuses a read lease on such a file."""
    if sys.platform == "linux":
        try:
            # A broken lease sends SIGIO, which kills. SIGURG is ignored unless it is asked for.
            fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            # NFS and SMB refuse every lease that their server has not delegated.
            return error.errno == errno.EAGAIN and filesystem_type(fd) not in (0x6969, 0xFF534D42, 0xFE534D42)
    return False


def copy_ownership(source_fd: int, destination_fd: int) -> None:
    """Copy the owner, the group and extended attributes, each as far as it is permitted."""
    source, destination = os.fstat(source_fd), os.fstat(destination_fd)
    if (source.st_uid, source.st_gid) != (destination.st_uid, destination.st_gid):
        for owner in (source.st_uid, -1):
            with contextlib.suppress(OSError):
                os.fchown(destination_fd, owner, source.st_gid)
                break
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            for name in os.listxattr(source_fd):
                with contextlib.suppress(OSError):
                    os.setxattr(destination_fd, name, os.getxattr(source_fd, name))
    elif _MAC:
        _libc.fcopyfile(source_fd, destination_fd, None, 1 | 4)  # COPYFILE_ACL | COPYFILE_XATTR
