"""Comparing the tokens by which `LocalFileSystem` identifies entries."""

import re
import sys


def is_same_entry(earlier: str, later: str) -> bool:
    """Return whether two identities, taken in this order, are those of one entry.

    On macOS, setting an mtime that is earlier than the birth time lowers the birth time to it, as `tar x` does to
    each directory that it fills. So there the birth time may fall. That of a replacement would be later.
    """
    if earlier == later:
        return True
    if sys.platform != "darwin":
        return False
    # A token is `inode:birth`, perhaps after a mount point. If the birth time is zero, it is `inode:mtime?`.
    first = re.fullmatch(r"((?:.*:)?\d+):(\d{10,})", earlier, re.DOTALL)
    second = re.fullmatch(r"((?:.*:)?\d+):(-?\d+)(\??)", later, re.DOTALL)
    if first is None or second is None or first[1] != second[1]:
        return False
    later_birth_ns = 0 if second[3] else int(second[2])
    return later_birth_ns < int(first[2])
