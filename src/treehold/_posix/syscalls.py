"""The system calls that Python's `os` lacks, for Linux and macOS.

An entry is given as a descriptor of its parent directory and a name.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import signal
import struct
import sys

from treehold._fs.errors import os_error
from treehold._posix import drive_cache, filesystem_types

_libc = ctypes.CDLL(None, use_errno=True)
_IS_MACOS = sys.platform == "darwin"
_UNSUPPORTED_ERRNOS = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
_SYNCFS_REPORTS_ERRORS_SINCE = (5, 17)
_RESULT_BUFFER_SIZE = 256
"""Enough for a `struct statx` or a `struct statfs`."""
_MACOS_STATFS_SIZE = 2168
_MACOS_TYPE_NAME_OFFSET = 72

# macOS calls these flags RENAME_EXCL and RENAME_SWAP.
_RENAME_NOREPLACE = 4 if _IS_MACOS else 1
_RENAME_EXCHANGE = 2
_RENAME_FUNCTION = "renameatx_np" if _IS_MACOS else "renameat2"

_SYS_RENAMEAT2 = {"x86_64": 316, "aarch64": 276, "riscv64": 276}.get(os.uname().machine)
"""None on an architecture whose system calls we do not know by number."""
_SYS_OPENAT2 = 437
_RESOLVE_NO_SYMLINKS = 0x04
_RESOLVE_BENEATH = 0x08

_AT_SYMLINK_NOFOLLOW = 0x100
_AT_EMPTY_PATH = 0x1000
_AT_HANDLE_FID = 0x200
_MAX_HANDLE_SIZE = 128
_STATX_BTIME = 0x800
_STATX_BTIME_OFFSET = 80

_FICLONE = 0x40049409
_FS_IOC_GETFLAGS = 0x80086601
_FS_CASEFOLD_FL = 0x40000000
_COPYFILE_ACL = 1
_COPYFILE_XATTR = 4


def exchange(first_fd: int, first: str, second_fd: int, second: str) -> None:
    """Swap two entries atomically, or raise `ENOTSUP` if the system or the disk cannot."""
    _rename_with_flags(_RENAME_EXCHANGE, first_fd, first, second_fd, second)


def rename_no_replace(source_fd: int, source: str, destination_fd: int, destination: str) -> None:
    """Move an entry, or raise `FileExistsError` if the destination exists."""
    try:
        _rename_with_flags(_RENAME_NOREPLACE, source_fd, source, destination_fd, destination)
        return
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
    # exFAT, FUSE and NFS reject the flag. A file that is made between these two calls is replaced.
    try:
        os.lstat(destination, dir_fd=destination_fd)
    except FileNotFoundError:
        os.rename(source, destination, src_dir_fd=source_fd, dst_dir_fd=destination_fd)
    else:
        raise os_error(errno.EEXIST)


def _rename_with_flags(
    flags: int, source_fd: int, source: str, destination_fd: int, destination: str
) -> None:
    """Call `renameat2` or its macOS equivalent. Every error that means "not supported" becomes `ENOTSUP`."""
    arguments = (source_fd, os.fsencode(source), destination_fd, os.fsencode(destination), flags)
    rename = getattr(_libc, _RENAME_FUNCTION, None)
    if rename is not None:
        failed = rename(*arguments)
    elif sys.platform == "linux" and _SYS_RENAMEAT2:  # musl has no wrapper for it.
        failed = _libc.syscall(_SYS_RENAMEAT2, *arguments)
    else:
        raise os_error(errno.ENOTSUP)
    if failed:
        number = ctypes.get_errno()
        raise os_error(errno.ENOTSUP if number in _UNSUPPORTED_ERRNOS else number)


def open_directory_beneath(directory_fd: int, path: str, *, for_listing: bool = False) -> int:
    """Open a directory beneath another in one call, through no symlink. Return -1 if that fails for any reason.

    Unless it is opened `for_listing`, the descriptor serves only to reach the directory's entries.
    """
    if sys.platform != "linux" or _SYS_RENAMEAT2 is None:
        return -1
    access = os.O_RDONLY if for_listing else os.O_PATH
    flags = access | os.O_DIRECTORY | os.O_CLOEXEC
    # A `struct open_how` holds the flags, a mode for new files, and the rules for resolving the path.
    how = struct.pack("QQQ", flags, 0, _RESOLVE_BENEATH | _RESOLVE_NO_SYMLINKS)
    return int(_libc.syscall(_SYS_OPENAT2, directory_fd, os.fsencode(path), how, ctypes.c_size_t(len(how))))


def filesystem_type(fd: int) -> int:
    """Return the number in `filesystem_types` of the filesystem that holds `fd`, or 0 if unknown or not on Linux."""
    buffer = ctypes.create_string_buffer(_RESULT_BUFFER_SIZE)
    if sys.platform != "linux" or _libc.fstatfs(fd, buffer):
        return 0
    (magic,) = struct.unpack_from("l", buffer)
    return int(magic) & 0xFFFFFFFF


def keeps_directory_times(fd: int) -> bool:
    """Return whether the filesystem that holds `fd` is known to move a directory's ctime when its names change."""
    if not _IS_MACOS:
        return filesystem_type(fd) in filesystem_types.KEEP_DIRECTORY_TIMES
    # On Intel, the plain name is that of an older function, with another layout.
    fstatfs = getattr(_libc, "fstatfs$INODE64", None) or getattr(_libc, "fstatfs", None)
    buffer = ctypes.create_string_buffer(_MACOS_STATFS_SIZE)
    if fstatfs is None or fstatfs(fd, buffer):
        return False
    return buffer.raw.startswith(b"apfs\0", _MACOS_TYPE_NAME_OFFSET)


def ignores_case(directory_fd: int) -> bool:
    """Return whether a directory has Linux's casefold attribute."""
    try:
        result = fcntl.ioctl(directory_fd, _FS_IOC_GETFLAGS, bytes(8))
    except OSError:
        return False
    (attributes,) = struct.unpack_from("I", result)
    return bool(attributes & _FS_CASEFOLD_FL)


def identify(directory_fd: int, name: str) -> str:
    """Return a token made of the inode number and the birth time of an entry. An empty name means the directory.

    A freed inode is given out again at once, so its number alone does not tell a new entry from an old one.
    The device is left out, because its number can change at a reboot.
    """
    found = _lstat(directory_fd, name)
    birth_ns = _reported_birth_ns(directory_fd, name)
    if name and not birth_ns:
        # The mtime is the next best thing that a rename keeps. The `?` says that it can change.
        return f"{found.st_ino}:{found.st_mtime_ns}?"
    if not birth_ns and filesystem_type(directory_fd) == filesystem_types.OVERLAYFS:
        return f"{found.st_ino}:0{_handle_suffix(directory_fd)}"
    return f"{found.st_ino}:{birth_ns}"


def _handle_suffix(fd: int) -> str:
    """Return `#` and an open entry's file handle in hex, or "" if the system gives none, as before Linux 6.6."""
    # A `struct file_handle` holds the handle's length, its type, and then the handle.
    header = struct.Struct("Ii")
    buffer = ctypes.create_string_buffer(header.pack(_MAX_HANDLE_SIZE, 0), header.size + _MAX_HANDLE_SIZE)
    mount_id = ctypes.c_int()
    get_handle = getattr(_libc, "name_to_handle_at", None)
    if get_handle is None or get_handle(
        fd, b"", buffer, ctypes.byref(mount_id), _AT_EMPTY_PATH | _AT_HANDLE_FID
    ):
        return ""
    length, _ = header.unpack_from(buffer)
    return "#" + buffer.raw[header.size : header.size + length].hex()


def born_ns(directory_fd: int, name: str) -> int:
    """Return when an entry was made, or 0 if the disk does not say. An empty name means the directory."""
    if sys.platform == "darwin":
        found = _lstat(directory_fd, name)
        # Setting an earlier mtime, as `tar x` and `cp -p` do, lowers the birth time to it. The true one is lost.
        if found.st_birthtime == found.st_mtime:
            return 0
    return _reported_birth_ns(directory_fd, name)


def _reported_birth_ns(directory_fd: int, name: str) -> int:
    if not hasattr(_libc, "statx"):
        return int(getattr(_lstat(directory_fd, name), "st_birthtime", 0) * 1e9)
    buffer = ctypes.create_string_buffer(_RESULT_BUFFER_SIZE)
    flags = _AT_SYMLINK_NOFOLLOW | _AT_EMPTY_PATH
    if _libc.statx(directory_fd, os.fsencode(name), flags, _STATX_BTIME, buffer):
        return 0
    (filled_fields,) = struct.unpack_from("I", buffer)
    if not filled_fields & _STATX_BTIME:
        return 0
    # overlayfs reports a new birth when it copies an entry up from a lower layer.
    if filesystem_type(directory_fd) == filesystem_types.OVERLAYFS:
        return 0
    seconds, nanoseconds = struct.unpack_from("qI", buffer, _STATX_BTIME_OFFSET)
    return int(seconds * 10**9 + nanoseconds)


def _lstat(directory_fd: int, name: str) -> os.stat_result:
    return os.lstat(name, dir_fd=directory_fd) if name else os.fstat(directory_fd)


def full_sync(fd: int) -> None:
    """Make an open file or directory durable. Do nothing on a disk that cannot sync."""
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRNOS:
            raise
    drive_cache.flush(fd)


def can_sync_disk() -> bool:
    """Return whether `sync_disk` works here. macOS has only `sync`, which takes every disk and may not wait."""
    return hasattr(_libc, "syncfs")


def is_disk_sync_as_good_as_fsync(fd: int) -> bool:
    """Return whether `sync_disk` makes files as safe as syncing each would, and reports the same failures."""
    if not can_sync_disk() or filesystem_type(fd) not in filesystem_types.SYNC_WHOLE:
        return False
    version = re.match(r"(\d+)\.(\d+)", os.uname().release)
    return version is not None and (int(version[1]), int(version[2])) >= _SYNCFS_REPORTS_ERRORS_SINCE


def sync_disk(fd: int) -> None:
    """Make everything on the disk that holds `fd` durable."""
    if _libc.syncfs(fd):
        raise os_error(ctypes.get_errno())


def clone(source_fd: int, directory_fd: int, name: str) -> None:
    """Make a reflink: a new file that shares its blocks with another until either is written."""
    if _IS_MACOS:
        if _libc.fclonefileat(source_fd, directory_fd, os.fsencode(name), 0):
            raise os_error(ctypes.get_errno())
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
    """Return whether any process has a file open for writing, or False if that cannot be known.

    It asks for a read lease, which Linux refuses on such a file.
    """
    if sys.platform == "linux":
        try:
            # A broken lease sends SIGIO, which kills. SIGURG is ignored unless it is asked for.
            fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return error.errno == errno.EAGAIN and filesystem_type(fd) not in filesystem_types.REFUSE_LEASES
    return False


def copy_ownership(source_fd: int, destination_fd: int) -> None:
    """Copy the owner, the group and the extended attributes of a file, each as far as that is permitted."""
    _copy_owner_and_group(source_fd, destination_fd)
    _copy_extended_attributes(source_fd, destination_fd)


def _copy_owner_and_group(source_fd: int, destination_fd: int) -> None:
    source = os.fstat(source_fd)
    destination = os.fstat(destination_fd)
    if source.st_uid == destination.st_uid and source.st_gid == destination.st_gid:
        return
    try:
        os.fchown(destination_fd, source.st_uid, source.st_gid)
    except OSError:
        # An ordinary user cannot give a file away, but may be able to set its group.
        with contextlib.suppress(OSError):
            os.fchown(destination_fd, -1, source.st_gid)


def _copy_extended_attributes(source_fd: int, destination_fd: int) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            for name in os.listxattr(source_fd):
                with contextlib.suppress(OSError):
                    os.setxattr(destination_fd, name, os.getxattr(source_fd, name))
    elif _IS_MACOS:
        _libc.fcopyfile(source_fd, destination_fd, None, _COPYFILE_ACL | _COPYFILE_XATTR)
