"""Several undos that one button makes stand or fall together."""

import pytest

from treehold import ConflictError
from treehold._ui.review.rejecting import Options, undo_each


@pytest.mark.parametrize("is_in_draft", [False, True])
def test_a_conflict_takes_back_the_undos_before_it(ws, is_in_draft):
    files = ws.begin("work") if is_in_draft else ws
    files.write_text("a", "first\n")
    files.write_text("b", "second\n")
    files.write_text("a", "later\n")
    first, second, _ = files.steps()
    with pytest.raises(ConflictError):
        undo_each(files, [second.id, first.id], options=Options(skip_conflicts=False, force=False))
    assert files.read_text("b") == "second\n"
