"""Parsers for the two binary formats of git that we read: the index and reftables.

git describes them in `gitformat-index` and in `technical/reftable`.
"""

import struct
import zlib
from collections.abc import Callable, Iterator

import msgspec

SHA1_SIZE = 20
SHA256_SIZE = 32

_INDEX_HEADER = struct.Struct(">4sII")
"""The signature, the version and the number of entries."""
_EXTENSION_HEADER = struct.Struct(">4sI")
"""The signature and the size of the data."""
_ENTRY_STAT_SIZE = 40
_BITMAP_HEADER = struct.Struct(">II")
"""The number of bits, and the number of 64-bit words that they are compressed into."""

INTENT_TO_ADD = 0x20
SKIP_WORKTREE = 0x40
"""These two are bits in the first byte of an index entry's extended flags."""

_REFTABLE_V1_HEADER_SIZE = 24
_REFTABLE_V2_HEADER_SIZE = 28
_LOG_POSITION_FROM_END = 20
"""Where a reftable's footer says at which offset the log blocks start."""
_BLOCK_HEADER_SIZE = 4
_RESTART_COUNT_SIZE = 2
_RESTART_OFFSET_SIZE = 3
_SYMBOLIC_REF = 3
"""The value type of a symbolic ref. Each of the types 0 to 2 is the number of hashes that the record holds."""


DAMAGE = (struct.error, zlib.error, IndexError, ValueError)
"""What the parsers that do not tolerate damage raise for it."""


class Index(msgspec.Struct, frozen=True):
    """What an index holds, without its stat data."""

    entries: list[tuple[bytes, int, int, bytes, int]]
    """The path, stage, mode, object id and extended flags of each entry, sorted."""
    tree: str
    """The id of a tree with exactly these entries, if git has noted one."""


def index_paths(data: bytes, hash_size: int) -> tuple[list[bytes], str | None]:
    """Return the paths in an index, and the name of the shared index that holds the rest if it is split.

    For a damaged index, return the paths that come before the damage.
    """
    paths: list[bytes] = []
    try:
        signature, version, count = _INDEX_HEADER.unpack_from(data)
        if signature != b"DIRC":
            return paths, None
        flags_offset = _ENTRY_STAT_SIZE + hash_size
        position = _INDEX_HEADER.size
        path = b""
        # This runs once for each tracked file, so its steps are not functions and its numbers are literals.
        for _ in range(count):
            # The flags take two bytes, or four if their "extended" bit is set.
            flags_size = 4 if data[position + flags_offset] & 0x40 else 2
            name_start = position + flags_offset + flags_size
            if version == 4:
                # A path is stored as how many bytes to drop from the previous path, and what to append.
                dropped, name_start = read_varint(data, name_start)
                name_end = data.index(0, name_start)
                path = path[: len(path) - dropped] + data[name_start:name_end]
                position = name_end + 1
            else:
                name_end = data.index(0, name_start)
                path = data[name_start:name_end]
                # One to eight NULs pad the entry to a multiple of eight bytes.
                position += (name_end - position + 8) & ~7
            paths.append(path)
        return paths, _shared_index_name(data, position, hash_size)
    except (struct.error, IndexError, ValueError):
        return paths, None


def _shared_index_name(data: bytes, position: int, hash_size: int) -> str | None:
    """Return the file name in the `link` extension, given where an index's extensions start."""
    link = _read_extensions(data, position, hash_size).get(b"link")
    return None if link is None else "sharedindex." + link[:hash_size].hex()


def _read_extensions(data: bytes, position: int, hash_size: int) -> dict[bytes, bytes]:
    """Return the data of an index's extensions by signature, given where they start."""
    extensions = {}
    checksum_start = len(data) - hash_size
    while position + _EXTENSION_HEADER.size <= checksum_start:
        signature, size = _EXTENSION_HEADER.unpack_from(data, position)
        position += _EXTENSION_HEADER.size
        extensions[signature] = data[position : position + size]
        position += size
    return extensions


def read_index(read: Callable[[str], bytes], hash_size: int) -> Index:
    """Return the whole index, joined with the shared index if it is split, or raise one of `DAMAGE`.

    Args:
        read: Returns the content of a file in the git directory.
        hash_size: The size of an object id in bytes.
    """
    entries, extensions = _read_entries(read("index"), hash_size)
    link = extensions.get(b"link", b"")
    if any(link[:hash_size]):
        shared, _ = _read_entries(read("sharedindex." + link[:hash_size].hex()), hash_size)
        deleted, position = _read_bitmap(link, hash_size, len(shared))
        replaced, _ = _read_bitmap(link, position, len(shared))
        # The replacements come first, in the order of the shared entries, and have no paths of their own.
        for number, target in enumerate(sorted(replaced)):
            shared[target] = (shared[target][0], *entries[number][1:])
        kept = [entry for number, entry in enumerate(shared) if number not in deleted]
        entries = sorted(kept + entries[len(replaced) :])

    # The cached tree starts with its root: an empty name, a count of entries that is -1 if stale, and an id.
    root, _, rest = extensions.get(b"TREE", b"").partition(b"\n")
    is_current = root.startswith(b"\0%d " % len(entries))
    return Index(entries, rest[:hash_size].hex() if is_current else "")


def _read_entries(
    data: bytes, hash_size: int
) -> tuple[list[tuple[bytes, int, int, bytes, int]], dict[bytes, bytes]]:
    """Return the entries and the extensions of one index file. `index_paths` is faster where paths suffice."""
    signature, version, count = _INDEX_HEADER.unpack_from(data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index of a known version")
    fixed_part = struct.Struct(f">24xI12x{hash_size}sH")
    entries = []
    position = _INDEX_HEADER.size
    path = b""
    for _ in range(count):
        mode, object_id, flags = fixed_part.unpack_from(data, position)
        name_start = position + fixed_part.size
        extended_flags = 0
        if flags & 0x4000:
            extended_flags = data[name_start]
            name_start += 2
        if version == 4:
            dropped, name_start = read_varint(data, name_start)
            name_end = data.index(0, name_start)
            path = path[: len(path) - dropped] + data[name_start:name_end]
            position = name_end + 1
        else:
            name_end = data.index(0, name_start)
            path = data[name_start:name_end]
            position += (name_end - position + 8) & ~7
        entries.append((path, (flags >> 12) & 3, mode, object_id, extended_flags))
    if position + hash_size > len(data):
        raise ValueError("the index is cut short")
    return entries, _read_extensions(data, position, hash_size)


def _read_bitmap(data: bytes, position: int, limit: int) -> tuple[set[int], int]:
    """Return the set bits of an EWAH bitmap, and the position after it. No run goes beyond `limit`."""
    _, word_count = _BITMAP_HEADER.unpack_from(data, position)
    position += _BITMAP_HEADER.size
    words = struct.unpack_from(f">{word_count}Q", data, position)
    bits: set[int] = set()
    next_bit = 0
    next_word = 0
    while next_word < word_count:
        # A marker word holds a bit, how many words repeat that bit, and how many literal words follow.
        marker = words[next_word]
        run_end = next_bit + 64 * ((marker >> 1) & 0xFFFFFFFF)
        if marker & 1:
            bits.update(range(next_bit, min(run_end, limit)))
        next_bit = run_end
        literals = words[next_word + 1 : next_word + 1 + (marker >> 33)]
        for word in literals:
            bits.update(next_bit + bit for bit in range(64) if (word >> bit) & 1)
            next_bit += 64
        next_word += 1 + len(literals)
    return bits, position + 8 * word_count + 4  # The offset of the last marker comes after the words.


def reftable_value(data: bytes, wanted: bytes) -> bytes | None:
    """Return the value of a ref in one reftable, in the form that a loose ref file would hold it.

    The value is empty if this table deletes the ref, and None if the table does not mention it.
    """
    try:
        for name, value in reftable_refs(data):
            if name >= wanted:  # The names are sorted.
                return value if name == wanted else None
    except IndexError:
        pass  # The table is damaged.
    return None


def reftable_refs(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the name and value of each ref in one reftable, or raise one of `DAMAGE`. See `reftable_value`."""
    position, hash_size = _read_reftable_header(data)
    block_start = 0  # The first block includes the file's header.
    while data[position : position + 1] == b"r":
        block_end = block_start + int.from_bytes(data[position + 1 : position + _BLOCK_HEADER_SIZE])
        records_end = _end_of_records(data, block_end)
        position += _BLOCK_HEADER_SIZE
        name = b""
        # This runs once for each ref, so its steps are not functions.
        while position < records_end:
            # A name is stored as how many bytes to keep of the previous name, and what to append.
            prefix_size, position = read_varint(data, position)
            suffix_size_and_type, position = read_varint(data, position)
            suffix_size = suffix_size_and_type >> 3
            value_type = suffix_size_and_type & 7
            name = name[:prefix_size] + data[position : position + suffix_size]
            _update_index, position = read_varint(data, position + suffix_size)
            if value_type == _SYMBOLIC_REF:
                value_size, position = read_varint(data, position)
                value = b"ref: " + data[position : position + value_size]
            else:
                value_size = hash_size * value_type
                value = data[position : position + min(value_size, hash_size)].hex().encode()
            yield name, value
            position += value_size
        position = max(position, block_end)
        while data[position] == 0:  # Blocks may be padded with NULs.
            position += 1
        block_start = position


def reftable_log(data: bytes, ref: bytes) -> Iterator[tuple[int, tuple[bytes, bytes] | None]]:
    """Yield a ref's reflog entries in one reftable, or raise one of `DAMAGE`.

    Each is a sequence number with the new object id and the message, or with None if this table deletes it.
    """
    header_size, hash_size = _read_reftable_header(data)
    (block_start,) = struct.unpack_from(">Q", data, len(data) - _LOG_POSITION_FROM_END)
    position = block_start or header_size  # The first block includes the file's header.
    while data[position : position + 1] == b"g":
        position += _BLOCK_HEADER_SIZE
        inflater = zlib.decompressobj()
        block = inflater.decompress(memoryview(data)[position:], 1 << 24)
        if not inflater.eof:
            raise ValueError("a log block is cut short")
        position = len(data) - len(inflater.unused_data)
        yield from _read_log_block(block, ref, hash_size)


def _read_log_block(
    block: bytes, ref: bytes, hash_size: int
) -> Iterator[tuple[int, tuple[bytes, bytes] | None]]:
    """Yield a ref's reflog entries in one inflated block."""
    records_end = _end_of_records(block, len(block))
    position = 0
    key = b""
    while position < records_end:
        prefix_size, position = read_varint(block, position)
        suffix_size_and_type, position = read_varint(block, position)
        suffix_end = position + (suffix_size_and_type >> 3)
        key = key[:prefix_size] + block[position:suffix_end]
        position = suffix_end
        entry = None
        if suffix_size_and_type & 7:
            new_id = block[position + hash_size : position + 2 * hash_size]
            _name, position = _read_string(block, position + 2 * hash_size)
            _email, position = _read_string(block, position)
            _time, position = read_varint(block, position)
            message, position = _read_string(block, position + 2)  # The time zone takes two bytes.
            entry = (new_id.hex().encode(), message.removesuffix(b"\n"))
        # A key is the ref, a NUL, and a number that falls as time goes on.
        name, _, number = key.partition(b"\0")
        if name == ref:
            yield -int.from_bytes(number), entry


def _read_string(data: bytes, position: int) -> tuple[bytes, int]:
    """Return a string that comes after its length, and the position after it."""
    size, position = read_varint(data, position)
    return data[position : position + size], position + size


def _read_reftable_header(data: bytes) -> tuple[int, int]:
    """Return the size of a reftable's header, and the size of its hashes."""
    version = data[4]
    if version != 2:
        return _REFTABLE_V1_HEADER_SIZE, SHA1_SIZE
    hash_name = data[_REFTABLE_V1_HEADER_SIZE:_REFTABLE_V2_HEADER_SIZE]
    hash_size = SHA256_SIZE if hash_name == b"s256" else SHA1_SIZE
    return _REFTABLE_V2_HEADER_SIZE, hash_size


def _end_of_records(data: bytes, block_end: int) -> int:
    """Return where a block's records end. After them come the offsets of its restart points, and their count."""
    count_start = block_end - _RESTART_COUNT_SIZE
    restart_count = int.from_bytes(data[count_start:block_end])
    return count_start - _RESTART_OFFSET_SIZE * restart_count


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """Return one of git's variable-length integers, and the position after it."""
    # Each byte holds seven bits of the value. Its top bit says that another byte follows.
    value = data[position] & 0x7F
    while data[position] & 0x80:
        position += 1
        value = ((value + 1) << 7) | (data[position] & 0x7F)
    return value, position + 1
