"""Files with more matches than a search holds in memory at once."""

import pytest

from support.trees import make

COUNT = 35_000


@pytest.mark.parametrize("separator", [" ", "\n"])
@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("ab", {}),
        ("AB", {"ignore_case": True}),
        (r"\bab|cd", {"regex": True}),
        (r"ab\s*?", {"regex": True}),
        ("(ab)?", {"regex": True}),
        ("(ab)?", {"regex": True, "multiline": True}),
    ],
)
def test_each_match_is_counted_once(root, ws, separator, pattern, options):
    make(root, {"f": (f"ab{separator}" * COUNT).encode()})
    (count,) = ws.search(pattern, output="counts", **options)
    assert (count.matches, count.lines) == (COUNT, COUNT if separator == "\n" else 1)
