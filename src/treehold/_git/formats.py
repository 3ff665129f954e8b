"""Parsers for the two binary formats of git that we read: the index and reftables."""

import struct


def index_paths(data: bytes, hash_size: int) -> tuple[list[bytes], str | None]:
    """The paths in an index, and the name of the shared index that holds the rest if it is split.

    A damaged index gives the paths before the damage.
    """
    paths: list[bytes] = []
    try:
        signature, version, count = struct.unpack_from(">4sII", data)
        if signature != b"DIRC":
            return paths, None
        at, path, flags_at = 12, b"", 40 + hash_size
        for _ in range(count):
            name_at = at + flags_at + (4 if data[at + flags_at] & 0x40 else 2)
            if version == 4:
                dropped, name_at = _varint(data, name_at)
                end = data.index(0, name_at)
                path, at = path[: len(path) - dropped] + data[name_at:end], end + 1
            else:
                end = data.index(0, name_at)
                path, at = data[name_at:end], at + ((end - at + 8) & ~7)
            paths.append(path)
        while at + 8 <= len(data) - hash_size:
            extension, size = struct.unpack_from(">4sI", data, at)
            if extension == b"link":
                return paths, "sharedindex." + data[at + 8 : at + 8 + hash_size].hex()
            at += 8 + size
    except (struct.error, IndexError, ValueError):
        pass
    return paths, None


def reftable_value(data: bytes, wanted: bytes) -> bytes | None:
    """A ref as a loose ref file would hold it; empty if this table deletes it; None if it is not there."""
    try:
        header, hash_size = (28, 32 if data[24:28] == b"s256" else 20) if data[4] == 2 else (24, 20)
        block, at = 0, header
        while data[at : at + 1] == b"r":
            end = block + int.from_bytes(data[at + 1 : at + 4])
            records_end = end - 2 - 3 * int.from_bytes(data[end - 2 : end])
            at, name = at + 4, b""
            while at < records_end:
                kept, at = _varint(data, at)
                packed, at = _varint(data, at)
                name, at = name[:kept] + data[at : at + (packed >> 3)], at + (packed >> 3)
                _, at = _varint(data, at)
                if packed & 7 == 3:
                    size, at = _varint(data, at)
                    value = b"ref: " + data[at : at + size]
                else:
                    size = hash_size * (packed & 7)
                    value = data[at : at + min(size, hash_size)].hex().encode()
                if name == wanted:
                    return value
                at += size
            at = max(at, end)
            while data[at] == 0:
                at += 1
            block = at
    except IndexError:
        pass
    return None


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = data[at] & 0x7F
    while data[at] & 0x80:
        at += 1
        value = (value + 1) << 7 | data[at] & 0x7F
    return value, at + 1
