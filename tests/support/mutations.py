"""Seeded changes to bytes, text and JSON values, for the fuzzers. `SEEDS` makes their runs longer."""

import copy
import os
import random

import pytest

seeds = pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "2"))))

PIECES = [bytes([each]) for each in b'\0\n\r"\\/[]{},-+@*!.= 09\xff'] + [
    b"9" * 5000,
    b"[" * 2000,
    b"{" * 2000,
    b"../",
]
PIECES += [b"\\400", b"\\000", b"\\u0000", b"1e999", b"nan", b"\xed\xa0\x80", "²".encode()]


def mutations(seed, samples, count=300):
    rng = random.Random(seed)
    for _ in range(count):
        data = rng.choice(samples)
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(data) + 1)
            other = rng.randrange(len(data) + 1)
            piece = rng.choice([rng.choice(PIECES), rng.choice(PIECES), b"", data[other : other + 12]])
            data = data[:at] + piece + data[at + rng.choice([0, 1, 3, len(piece)]) :]
        yield data


def mutated_text(rng, text):
    """Return a text with a few changes. It may have NULs and lone surrogates."""
    (data,) = mutations(rng.random(), [text.encode(errors="surrogatepass")], 1)
    return os.fsdecode(data) + rng.choice(["", "", "", "\ud83d"])


def mutated_part(rng, value, replacement):
    """Return a copy of nested lists and dicts in which one part is gone, or is `replacement(rng, part)`."""
    if not (isinstance(value, list | dict) and value and rng.random() < 0.95):
        return replacement(rng, value)
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    value = copy.copy(value)
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = mutated_part(rng, value[key], replacement)
    return value


def mutated_json(rng, value):
    """Return a copy of a JSON value in which one part is changed, or is gone."""
    return mutated_part(rng, value, _other_json)


def _other_json(rng, value):
    if isinstance(value, str) and rng.random() < 0.7:
        return mutated_text(rng, value)
    return rng.choice([None, True, -1, 0, 1 << 70, 1e300, "", "\ud83d", "\0", [], {}, [[]], [None], {"": {}}])
