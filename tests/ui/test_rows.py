"""The rows of a diff hold exactly the two versions of the file."""

import html
import random
import re

import pytest

from treehold import Workspace
from treehold._ui.diffs.rows import FileDiff

_LINES = [
    "",
    "x = 1",
    "x = 2  # é",
    '"""',
    "@@ -1 +1 @@",
    "diff --git a b",
    "\\ back",
    "-- <b>",
    "++ &amp;",
    "\ty",
]


def _text_of(cell):
    return html.unescape(re.sub(r'<span class="sign">.*?</span>|<[^>]*>', "", cell.html))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_pieces_and_the_gaps_add_up_to_both_versions(encoding):
    rng = random.Random(encoding)
    with Workspace() as ws:
        for _ in range(40):
            old = [*rng.choices(_LINES, k=rng.randrange(60)), "end"]
            new = list(old)
            for _ in range(rng.randrange(1, 4)):
                start = rng.randrange(len(new))
                new[start : start + rng.randrange(3)] = [*rng.choices(_LINES, k=rng.randrange(3)), "new"]
            ending = rng.choice(["\n", "\r\n"])
            texts = [ending.join(lines) + rng.choice([ending, ""]) for lines in (old, new)]
            ws.write_bytes("a.py", texts[0].encode(encoding))
            [change] = ws.write_bytes("a.py", texts[1].encode(encoding))
            readable = {is_new: texts[is_new] for is_new in [rng.choice([False, True])]}
            diff = FileDiff("a.py", [hunk.text for hunk in change.hunks], readable.get)

            segments = [segment for start in range(0, diff.row_count, 7) for segment in diff.piece(start, 7)]
            gaps = filter(None, map(diff.gap, range(len(diff.hunks) + 1)))
            cells = [cell for segment in [*segments, *map(diff.context, gaps)] for cell in segment.unified()]
            assert sorted((cell.old, _text_of(cell)) for cell in cells if cell.old) == list(enumerate(old, 1))
            assert sorted((cell.new, _text_of(cell)) for cell in cells if cell.new) == list(enumerate(new, 1))
