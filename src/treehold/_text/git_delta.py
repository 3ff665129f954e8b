"""git's deltas, which both packs and binary patches hold.

A delta has the size of its base and that of its result, and then instructions that copy from the base or insert bytes.
"""

_COPY_FLAG = 0x80
_DEFAULT_COPY_SIZE = 0x10000


def result_size(delta: bytes) -> int:
    """Return the size that a delta claims for its result, which is the caller's to limit."""
    _, position = _read_size(delta, 0)
    size, _ = _read_size(delta, position)
    return size


def apply_delta(base: bytes, delta: bytes) -> bytes:
    """Return what a delta makes of its base. A damaged one raises `ValueError` or `IndexError`."""
    base_size, position = _read_size(delta, 0)
    new_size, position = _read_size(delta, position)
    new = bytearray()
    while position < len(delta) and len(new) <= new_size:
        instruction = delta[position]
        position += 1
        if instruction & _COPY_FLAG:
            # The other seven bits say which bytes follow, of a 4-byte offset and a 3-byte size.
            fields = bytearray(7)
            for bit in range(len(fields)):
                if instruction >> bit & 1:
                    fields[bit] = delta[position]
                    position += 1
            offset = int.from_bytes(fields[:4], "little")
            size = int.from_bytes(fields[4:], "little") or _DEFAULT_COPY_SIZE
            piece = base[offset : offset + size]
        else:
            size = instruction
            piece = delta[position : position + size]
            position += size
        if not size or len(piece) != size:
            raise ValueError("an instruction is empty, or reaches past the end")
        new += piece
    if base_size != len(base) or new_size != len(new):
        raise ValueError("the sizes do not fit")
    return bytes(new)


def _read_size(delta: bytes, position: int) -> tuple[int, int]:
    """Return a number that is written seven bits to a byte, lowest first, and the position after it."""
    size = 0
    for shift in range(0, 64, 7):
        byte = delta[position]
        position += 1
        size |= (byte & 0x7F) << shift
        if not byte & 0x80:
            return size, position
    raise ValueError("a size is too long")
