"""Reading refs, stashes and the index into listings: byte strings that can be stored and compared.

A listing is a series of records, each ended by a NUL. A record is a value, a tab and a name. The value holds no
tab. Each part of a repository is offered as a `Source`, so that it is only read when its stamp has changed.
"""

import heapq
import os
import re
import stat
from collections.abc import Callable, Iterable

import msgspec
from blake3 import blake3

from treehold._fs.protocol import Stat
from treehold._git.formats import INTENT_TO_ADD, SKIP_WORKTREE, Index, reftable_log, reftable_refs
from treehold._git.repository import Directory, Repository, read_ref

UNREADABLE = "?"
"""The value of a ref whose file is damaged."""

_NOTED_REFS = (b"refs/heads/", b"refs/tags/")
_REF_VALUE = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}|ref: refs/[^\0\s]+")
_PACKED_REF = re.compile(rb"(?m)^([0-9a-f]{40}|[0-9a-f]{64}) (refs/(?:heads|tags)/[^\0\s]+)$")
_REFLOG_ENTRY = re.compile(rb"(?m)^[0-9a-f]+ ([0-9a-f]{40}|[0-9a-f]{64}) [^\t\n]*\t?([^\0\n]*)$")
_RECENT_REFS = 8
"""How many of the loose refs that changed last are read even if their metadata is the same."""


class Source(msgspec.Struct, frozen=True):
    """A part of a repository."""

    stamp: str
    """A token that is cheap to get, and changes whenever the part does."""
    read: Callable[[], bytes]
    """Returns the listing, or raises one of `formats.DAMAGE`."""


def records(listing: bytes) -> list[bytes]:
    """Split a listing into its records."""
    return listing.split(b"\0")[:-1]


def split_record(record: bytes) -> tuple[str, str]:
    """Return the name and the value of a record."""
    value, _, name = os.fsdecode(record).partition("\t")
    return name, value


def ref_sources(repository: Repository) -> tuple[Source, Source, Source]:
    """Return the packed branches and tags, the loose ones that override them, and the stash list.

    Of reftables, the oldest counts as packed, since it is the largest and is seldom rewritten.
    """
    directory = repository.common_directory
    tables = ["reftable/" + os.fsdecode(name) for name in directory.read("reftable/tables.list").split()]
    if not tables:
        # git packs a ref before it deletes the loose file, so in this order a ref cannot be missed in both.
        loose = _loose_refs(directory)
        return _packed_refs(directory), loose, _stash_log(directory)
    stamp = _stamp(tables)  # A table is never changed, and its name is never used again.
    return (
        Source(_stamp(tables[:1]), lambda: _list_reftables(directory, tables[:1])),
        Source(stamp, lambda: _list_reftables(directory, tables[1:])),
        Source(stamp, lambda: _list_reftable_stashes(directory, tables)),
    )


def worktree_branches(repository: Repository) -> Source:
    """Return the branches that any worktree of the repository has checked out."""
    common = repository.common_directory
    linked = repository.linked_git_directories()
    if not linked:
        return Source("", bytes)
    is_bare = re.search(rb"(?im)^\s*bare\s*=\s*true", common.read("config"))
    heads = {read_ref(directory, b"HEAD") for directory in (linked if is_bare else [common, *linked])}
    branches = sorted(head.removeprefix(b"ref: ") for head in heads if head.startswith(b"ref: "))
    return Source(_stamp(branches), lambda: _listing((branch, b"") for branch in branches))


def list_index(index: Index) -> bytes:
    """Return the listing of an index. A value is the mode, the object id, the stage and the flags."""
    flag_mask = INTENT_TO_ADD | SKIP_WORKTREE
    return b"".join(
        b"%o %s %d %d\t%s\0" % (mode, object_id.hex().encode(), stage, flags & flag_mask, path)
        for path, stage, mode, object_id, flags in index.entries
    )


def _packed_refs(directory: Directory) -> Source:
    found = directory.stat("packed-refs")

    def read() -> bytes:
        data = directory.read("packed-refs")
        if found is not None and found.size and not data.endswith(b"\n"):
            raise ValueError("packed-refs is unreadable or cut short")
        return _listing((name, value) for value, name in _PACKED_REF.findall(data))

    return Source(_stamp(found and _identity(found)), read)


def _loose_refs(directory: Directory) -> Source:
    files: dict[str, Stat] = {}
    queue = ["refs/heads", "refs/tags"]
    for parent in queue:  # The loop also visits what is appended meanwhile.
        for name, found in directory.scan(parent).items():
            if stat.S_ISDIR(found.mode):
                queue.append(f"{parent}/{name}")
            elif not name.endswith(".lock") and not name.startswith("."):
                files[f"{parent}/{name}"] = found

    def value_of(name: str) -> bytes:
        value = directory.read(name).strip()
        return value if _REF_VALUE.fullmatch(value) else UNREADABLE.encode()

    def read() -> bytes:
        return _listing((os.fsencode(name), value_of(name)) for name in sorted(files))

    # Ref files have one size and their inodes get reused, so two writes in one clock tick can look alike.
    recent = heapq.nlargest(_RECENT_REFS, files, key=lambda name: (files[name].ctime_ns, name))
    identities = [(name, _identity(files[name])) for name in sorted(files)]
    return Source(_stamp((identities, [value_of(name) for name in recent])), read)


def _stash_log(directory: Directory) -> Source:
    log = directory.read("logs/refs/stash")
    return Source(_stamp(log), lambda: _list_stashes(_REFLOG_ENTRY.findall(log)))


def _list_reftables(directory: Directory, tables: list[str]) -> bytes:
    """List the branches and tags in some reftables. One that they delete has an empty value."""
    refs: dict[bytes, bytes] = {}
    for table in tables:
        refs.update(reftable_refs(directory.read(table)))
    return _listing(sorted(ref for ref in refs.items() if ref[0].startswith(_NOTED_REFS)))


def _list_reftable_stashes(directory: Directory, tables: list[str]) -> bytes:
    if not read_ref(directory, b"refs/stash"):
        return b""  # This saves inflating the logs of all the other refs.
    log: dict[int, tuple[bytes, bytes] | None] = {}
    for table in tables:
        log.update(reftable_log(directory.read(table), b"refs/stash"))
    return _list_stashes(entry for _, entry in sorted(log.items()) if entry is not None)


def _list_stashes(log: Iterable[tuple[bytes, bytes]]) -> bytes:
    """List the commits and messages of a reflog, oldest first. An id of zeros is no commit."""
    return _listing((message, commit) for commit, message in log if commit.strip(b"0"))


def _listing(names_and_values: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"".join(b"%s\t%s\0" % (value, name) for name, value in names_and_values)


def _identity(found: Stat) -> tuple[int, int, int, int]:
    return found.inode, found.size, found.mtime_ns, found.ctime_ns


def _stamp(value: object) -> str:
    return blake3(ascii(value).encode()).hexdigest(12)
