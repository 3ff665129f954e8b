"""Reads and edits in a file's own encoding, whether that is given, declared or guessed."""

import pytest

from treehold import Edit, EncodingError, InvalidArgumentError, Note, NoteKind

from support.trees import contents, make

RUSSIAN = "// Проверка прав пользователя перед сохранением заказа\n"
GERMAN = "Größe=1\n"


def test_a_cp1251_file_is_read_searched_and_edited(root, ws):
    make(root, {"order.c": RUSSIAN.encode("cp1251")})
    assert ws.read_text("order.c") == RUSSIAN
    assert [match.path for match in ws.search("заказа")] == ["order.c"]
    ws.append_text("order.c", "// Новый\n")
    assert contents(root) == {"order.c": (RUSSIAN + "// Новый\n").encode("cp1251")}


def test_a_character_that_the_encoding_lacks_is_refused(root, ws):
    make(root, {"order.c": RUSSIAN.encode("cp1251")})
    with pytest.raises(EncodingError, match=r"cp1251, cannot hold .*U\+00E9"):
        ws.append_text("order.c", "café")
    assert contents(root) == {"order.c": RUSSIAN.encode("cp1251")}


def test_an_ascii_page_is_written_in_the_encoding_that_it_declares(root, ws):
    page = b'<html><head><meta charset="iso-8859-1"></head>\n'
    make(root, {"page.html": page})
    result = ws.append_text("page.html", "½")
    assert contents(root) == {"page.html": page + b"\xbd"}
    assert result.notes == ()


def text_edits(word, **options):
    """Each kind of text edit, with the text that it makes of the file `f`, which holds `RUSSIAN`."""
    replaced = RUSSIAN.replace("заказа", word)
    patch = f"--- a/f\n+++ b/f\n@@ -1 +1,2 @@\n {RUSSIAN}+{word}\n"
    return {
        "write_text": (Edit.write_text("f", replaced, **options), replaced),
        "append_text": (Edit.append_text("f", word, **options), RUSSIAN + word),
        "replace": (Edit.replace("f", "заказа", word, **options), replaced),
        "insert": (Edit.insert("f", 0, word, **options), f"{word}\n{RUSSIAN}"),
        "replace_across": (Edit.replace_across("заказа", word, **options), replaced),
        "patch": (Edit.patch(patch, **options), f"{RUSSIAN}{word}\n"),
        "write_json": (Edit.write_json("f", word, **options), f'"{word}"\n'),
    }


@pytest.mark.parametrize("op", text_edits("x"))
def test_new_text_in_a_guessed_encoding_gets_a_note(root, ws, op):
    make(root, {"f": RUSSIAN.encode("cp1251")})
    edit, expected = text_edits("Новый")[op]
    assert ws.apply(edit).notes == (Note("f", NoteKind.GUESSED_ENCODING, "cp1251"),)
    assert contents(root) == {"f": expected.encode("cp1251")}


@pytest.mark.parametrize("op", text_edits("x"))
def test_new_ascii_text_needs_no_note(root, ws, op):
    make(root, {"f": RUSSIAN.encode("cp1251")})
    edit, expected = text_edits("order")[op]
    assert ws.apply(edit).notes == ()
    assert contents(root) == {"f": expected.encode("cp1251")}


@pytest.mark.parametrize("encoding", ["cp855", "utf-16-le"])
@pytest.mark.parametrize("op", text_edits("x"))
def test_every_text_edit_takes_an_encoding(root, ws, op, encoding):
    make(root, {"f": RUSSIAN.encode(encoding)})
    edit, expected = text_edits("Новый", encoding=encoding)[op]
    assert ws.apply(edit).notes == ()
    assert contents(root) == {"f": expected.encode(encoding)}


def test_every_read_takes_an_encoding(root, ws):
    make(root, {"f": '"é"'.encode("cp850")})
    assert ws.read("f", encoding="cp850").text == '"é"'
    assert ws.read("f", encoding="cp850").encoding == "cp850"
    assert ws.read_text("f", encoding="cp850") == '"é"'
    assert ws.read_json("f", encoding="cp850") == "é"
    assert ws.read_text("f", encoding="cp1251") == '"\N{SINGLE LOW-9 QUOTATION MARK}"'


def test_a_new_file_gets_the_given_encoding(root, ws):
    ws.write_text("written", GERMAN, encoding="cp850")
    ws.append_text("appended", GERMAN, encoding="cp850")
    ws.patch(f"--- /dev/null\n+++ b/patched\n@@ -0,0 +1 @@\n+{GERMAN}", encoding="cp850")
    assert contents(root) == dict.fromkeys(["written", "appended", "patched"], GERMAN.encode("cp850"))


def test_a_draft_takes_an_encoding(root, ws):
    make(root, {"f": GERMAN.encode("cp850")})
    with ws.transaction() as tx:
        tx.replace("f", "Größe", "Maß", encoding="cp850")
        assert tx.read_text("f", encoding="cp850") == "Maß=1\n"
    assert contents(root) == {"f": "Maß=1\n".encode("cp850")}


@pytest.mark.parametrize("encoding", ["klingon", "base64", "", 8])
def test_an_unknown_encoding_is_refused(root, ws, encoding):
    make(root, {"f": b"x"})
    with pytest.raises(InvalidArgumentError, match="encoding"):
        ws.read_text("f", encoding=encoding)
    with pytest.raises(InvalidArgumentError, match="encoding"):
        ws.write_text("f", "y", encoding=encoding)
    assert contents(root) == {"f": b"x"}


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-16-be", "cp1252", "cp850"]
)
@pytest.mark.parametrize("text", ["café crème\n", "café crème\nété\n", ""])
@pytest.mark.parametrize(
    "old", [b"caf\xe9 cr\xe8me\n", "café crème\n".encode(), b"abc\n", b"ab\n", b"\x81\n", b"\0\xff\n"]
)
def test_a_whole_file_is_written_in_the_given_encoding(root, ws, old, text, encoding):
    make(root, {"f": old})
    ws.write_text("f", text, encoding=encoding)
    assert contents(root) == {"f": text.encode(encoding)}


@pytest.mark.parametrize("old", ["cp1252", "utf-16", "utf-32", "utf-8-sig"])
@pytest.mark.parametrize("new", ["cp850", "utf-16", "utf-8-sig"])
def test_a_converted_file_keeps_its_line_endings(root, ws, old, new):
    make(root, {"f": "café\r\n".encode(old)})
    ws.write_text("f", "café\nété\n", encoding=new)
    assert contents(root) == {"f": "café\r\nété\r\n".encode(new)}


def test_a_conversion_that_would_lose_a_character_is_refused(root, ws):
    make(root, {"f": b"caf\xe9\n"})
    with pytest.raises(EncodingError):
        ws.write_text("f", "café\n", encoding="ascii")
    assert contents(root) == {"f": b"caf\xe9\n"}


@pytest.mark.parametrize("declared", ["utf-8", "cp850"])
@pytest.mark.parametrize(
    "old",
    [
        b"# coding: latin-1\ncaf\xe9\n",
        b"caf\xe9\n",
        b"# coding: utf-8\ncaf\xe9\n",
        b"# coding: utf-8\ncaf\xe9\n" + "éééé\n".encode(),
        "café\n".encode(),
        "café\n".encode("utf-16"),
    ],
)
def test_a_whole_file_is_written_in_the_encoding_that_its_new_text_declares(root, ws, old, declared):
    make(root, {"f.py": old})
    text = f"# coding: {declared}\ncafé\n"
    ws.write_text("f.py", text)
    assert contents(root) == {"f.py": text.encode(declared)}


def test_a_mark_still_overrules_a_declaration_that_is_unchanged(root, ws):
    declaration = '<?xml version="1.0" encoding="utf-8"?>\n'
    make(root, {"f.xml": declaration.encode("utf-16")})
    ws.write_text("f.xml", declaration + "<é/>\n")
    assert contents(root) == {"f.xml": (declaration + "<é/>\n").encode("utf-16")}


@pytest.mark.parametrize("is_indexed", [False, True])
@pytest.mark.parametrize(
    "data", [b"t = 20\xb0Celsius\n", b"// 5\xb5s each\n", b"# coding: euc-jp\nhome\x8f\xa2\xb7user\n"]
)
def test_a_search_finds_every_part_of_the_decoded_text(root, ws, data, is_indexed):
    make(root, {"f": data})
    if is_indexed:
        ws.build_index()
    line = ws.read_text("f").splitlines()[-1]
    parts = [line[start : start + 4] for start in range(len(line) - 3)]
    assert [part for part in parts if not ws.search(part)] == []
