"""The magic numbers by which Linux's `statfs` names kinds of filesystem, and what each kind can be trusted with."""

BCACHEFS = 0xCA451A4E
BTRFS = 0x9123683E
CIFS = 0xFF534D42
EXFAT = 0x2011BAB0
EXT = 0xEF53  # ext2, ext3 and ext4
F2FS = 0xF2F52010
FAT = 0x4D44
FUSE = 0x65735546
NFS = 0x6969
OVERLAYFS = 0x794C7630
PLAN_9 = 0x01021997
RAMFS = 0x858458F6
SMB2 = 0xFE534D42
TMPFS = 0x01021994
XFS = 0x58465342
ZFS = 0x2FC12FC1

MAY_IGNORE_MODES = frozenset({FAT, EXFAT, FUSE, PLAN_9, CIFS, SMB2})
"""These may give a file a mode of their own choosing."""
REFUSE_LEASES = frozenset({NFS, CIFS, SMB2})
"""These refuse every lease that their server has not delegated, so a refusal says nothing about writers."""
KEEP_DIRECTORY_TIMES = frozenset({EXT, XFS, BTRFS, TMPFS, RAMFS, F2FS, ZFS, BCACHEFS})
"""On these, a directory's ctime moves whenever its names change. On overlayfs it tells of only one of the layers."""
SYNC_WHOLE = frozenset({EXT, XFS, BTRFS})
"""On these, `syncfs` does all that an `fsync` of each file would. On FUSE, for one, it does not reach the server."""
REPORT_EVERY_CHANGE = frozenset({EXT, XFS, BTRFS, TMPFS, RAMFS, OVERLAYFS, F2FS, ZFS, BCACHEFS})
"""Every change to one of these goes through this kernel, under the name that a listing shows, so inotify sees it."""
