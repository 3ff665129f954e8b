"""What the pattern and the replacement of `replace_across` mean."""

import pytest

from treehold import Note, NoteKind

from support.trees import contents, make


@pytest.mark.parametrize("reference", ["$1", "${1}", "$name", "${name}", "$<name>"])
def test_a_dollar_reference_to_a_group_is_written_with_a_note(root, ws, reference):
    make(root, {"f": b"has_x\n"})
    result = ws.replace_across(r"has_(?P<name>\w+)", f"is_{reference}", regex=True)
    assert contents(root) == {"f": f"is_{reference}\n".encode()}
    assert result.notes == (Note("f", NoteKind.LITERAL_DOLLAR, detail=reference),)


@pytest.mark.parametrize(
    ("pattern", "replacement", "written"),
    [("x", "$1", b"$1"), ("(x)", r"$2 $HOME \1", b"$2 $HOME x"), ("(x)", r"\x241", b"$1")],
)
def test_other_dollars_get_no_note(root, ws, pattern, replacement, written):
    make(root, {"f": b"x"})
    assert ws.replace_across(pattern, replacement, regex=True).notes == ()
    assert contents(root) == {"f": written}
