"""Line diffs are correct, as small as possible, and bounded on huge input."""

import random

from hypothesis import given
from hypothesis import strategies as st

from treehold._text.diff import diff_lines
from treehold._text.encoding import decode

lines = st.lists(st.sampled_from("abcd"), max_size=25)


def patched(old, new, hunks):
    result = []
    at = 0
    for hunk in hunks:
        result += old[at : hunk.old_start] + new[hunk.new_start : hunk.new_end]
        at = hunk.old_end
    return result + old[at:]


def longest_common(old, new):
    row = [0] * (len(new) + 1)
    for line in old:
        previous = row[:]
        for j, other in enumerate(new):
            row[j + 1] = previous[j] + 1 if line == other else max(row[j], previous[j + 1])
    return row[-1]


@given(lines, lines)
def test_a_diff_is_right_and_minimal(old, new):
    hunks = diff_lines(old, new)
    assert patched(old, new, hunks) == new
    assert sum(hunk.old_end - hunk.old_start for hunk in hunks) == len(old) - longest_common(old, new)


def test_half_a_million_repeated_lines_are_diffed_in_pieces():
    rng = random.Random(1)
    old, new = (rng.choices("ab", k=500_000) for _ in range(2))
    assert patched(old, new, diff_lines(old, new)) == new


def test_a_large_file_with_few_changes_keeps_a_small_diff():
    old = [str(number) for number in range(60_000)]
    new = [old[-1], *old[1:30_000], "new", *old[30_000:-1], old[0]]
    hunks = diff_lines(old, new)
    assert patched(old, new, hunks) == new
    assert sum(hunk.old_end - hunk.old_start for hunk in hunks) == 2


@given(st.sampled_from([b"", b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf"]), st.binary(max_size=12))
def test_decoded_text_encodes_to_the_same_bytes(mark, rest):
    decoded = decode(mark + rest)
    if decoded is None:
        assert 0 in rest
    else:
        assert decoded.encode(decoded.exact) == mark + rest
        assert (mark + rest).decode(decoded.encoding, "surrogateescape") == decoded.exact
        assert len(decoded.text.encode().decode()) == len(decoded.exact)
