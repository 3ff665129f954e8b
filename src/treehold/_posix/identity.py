"""Comparing the tokens by which `LocalFileSystem` identifies entries."""

import re
import sys


def is_same_entry(earlier: str, later: str) -> bool:
    """Return whether two identities, taken in this order, are those of one entry.

    On macOS, setting an mtime that is earlier than the birth time lowers the birth time to it, as `tar x` does to
    each directory that it fills. So there the birth time may fall. That of a replacement would be later.

    overlayfs keeps no birth times, and may give a directory another inode number whenever it is looked up. So there
    a root's identity ends in `#` and a file handle, which alone decides if both identities have one.
    """
    if earlier == later:
        return True
    if sys.platform != "darwin":
        earlier_number, _, earlier_handle = earlier.partition(":0#")
        later_number, _, later_handle = later.partition(":0#")
        if earlier_handle and later_handle:
            return earlier_handle == later_handle
        return earlier_number.removesuffix(":0") == later_number.removesuffix(":0")
    # A token is `inode:birth`, perhaps after a mount point. If the birth time is zero, it is `inode:mtime?`.
    first = re.fullmatch(r"((?:.*:)?\d+):(\d{10,})", earlier, re.DOTALL)
    second = re.fullmatch(r"((?:.*:)?\d+):(-?\d+)(\??)", later, re.DOTALL)
    if first is None or second is None or first[1] != second[1]:
        return False
    later_birth_ns = 0 if second[3] else int(second[2])
    return later_birth_ns < int(first[2])
