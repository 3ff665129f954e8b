"""Parsers for the two binary formats of git that we read: the index and reftables.

git describes them in `gitformat-index` and in `technical/reftable`.
"""

import struct

SHA1_SIZE = 20
SHA256_SIZE = 32

_INDEX_HEADER = struct.Struct(">4sII")
"""The signature, the version and the number of entries."""
_EXTENSION_HEADER = struct.Struct(">4sI")
"""The signature and the size of the data."""
_ENTRY_STAT_SIZE = 40

_REFTABLE_V1_HEADER_SIZE = 24
_REFTABLE_V2_HEADER_SIZE = 28
_BLOCK_HEADER_SIZE = 4
_RESTART_COUNT_SIZE = 2
_RESTART_OFFSET_SIZE = 3
_SYMBOLIC_REF = 3
"""The value type of a symbolic ref. Each of the types 0 to 2 is the number of hashes that the record holds."""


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
                dropped, name_start = _read_varint(data, name_start)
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
    checksum_start = len(data) - hash_size
    while position + _EXTENSION_HEADER.size <= checksum_start:
        signature, size = _EXTENSION_HEADER.unpack_from(data, position)
        position += _EXTENSION_HEADER.size
        if signature == b"link":
            return "sharedindex." + data[position : position + hash_size].hex()
        position += size
    return None


def reftable_value(data: bytes, wanted: bytes) -> bytes | None:
    """Return the value of a ref in one reftable, in the form that a loose ref file would hold it.

    The value is empty if this table deletes the ref, and None if the table does not mention it.
    """
    try:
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
                prefix_size, position = _read_varint(data, position)
                suffix_size_and_type, position = _read_varint(data, position)
                suffix_size = suffix_size_and_type >> 3
                value_type = suffix_size_and_type & 7
                name = name[:prefix_size] + data[position : position + suffix_size]
                _update_index, position = _read_varint(data, position + suffix_size)
                if value_type == _SYMBOLIC_REF:
                    value_size, position = _read_varint(data, position)
                    value = b"ref: " + data[position : position + value_size]
                else:
                    value_size = hash_size * value_type
                    value = data[position : position + min(value_size, hash_size)].hex().encode()
                if name == wanted:
                    return value
                position += value_size
            position = max(position, block_end)
            while data[position] == 0:  # Blocks may be padded with NULs.
                position += 1
            block_start = position
    except IndexError:
        pass  # The table is damaged.
    return None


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


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    """Return one of git's variable-length integers, and the position after it."""
    # Each byte holds seven bits of the value. Its top bit says that another byte follows.
    value = data[position] & 0x7F
    while data[position] & 0x80:
        position += 1
        value = ((value + 1) << 7) | (data[position] & 0x7F)
    return value, position + 1
