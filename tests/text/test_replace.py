"""Text edits, through a workspace in memory."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from treehold import TreeholdError, Workspace


def edited(data, method, *arguments, **keywords):
    with Workspace() as ws:
        ws.write_bytes("f", data)
        result = getattr(ws, method)("f", *arguments, **keywords)
        return ws.read_bytes("f"), [note.kind for note in result.notes]


def refused(data, method, *arguments, **keywords):
    with Workspace() as ws:
        ws.write_bytes("f", data)
        with pytest.raises(TreeholdError) as caught:
            getattr(ws, method)("f", *arguments, **keywords)
        assert (ws.read_bytes("f"), caught.value.path) == (data, "f")
    return caught.value


@pytest.mark.parametrize(
    ("data", "old", "new", "expected"),
    [
        (
            b"red\r\ngreen\r\nblue\r\n",
            "red\ngreen",
            "red\namber\ngreen",
            b"red\r\namber\r\ngreen\r\nblue\r\n",
        ),
        (b"\xef\xbb\xbf$n = 1\r\n", "$n = 1", "$n = 2", b"\xef\xbb\xbf$n = 2\r\n"),
        (b"{ ma\xf1ana }\nn := 1;\n", "n := 1", "n := 2", b"{ ma\xf1ana }\nn := 2;\n"),
        (
            b"{ El pedido se enviar\xe1 ma\xf1ana }\n",
            "mañana",
            "este año",
            b"{ El pedido se enviar\xe1 este a\xf1o }\n",
        ),
        (b"\xff\xfek\x00=\x001\x00\r\x00\n\x00", "k=1", "k=2", b"\xff\xfek\x00=\x002\x00\r\x00\n\x00"),
        (b"Owner: X\nState: open", "Owner: X\n", "Owner: Y  \n", b"Owner: Y  \nState: open"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nnew\nc\nD", b"a\r\nB\nnew\nc\r\nD\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\rb\r", "a\rb", "a\rc", b"a\rc\r"),
        ("é ü ".encode() + b"\xe9 x\n", "ü é x", "ü é ÿ", "é ü ".encode() + b"\xe9 \xc3\xbf\n"),
    ],
)
def test_an_exact_replacement_changes_only_what_it_names(data, old, new, expected):
    result, notes = edited(data, "replace", old, new)
    assert result == expected
    assert "inexact_match" not in notes


@pytest.mark.parametrize("all", [False, True])
def test_replacements_are_literal(all):
    new = r"$$ $& $' $1 \1 \g<0> \n"
    assert (
        edited(b"top\nSLOT\nend\n", "replace", "SLOT", new, all=all)[0]
        == b"top\n" + new.encode() + b"\nend\n"
    )


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        ("cp932", "// 表示する能力のソース\n"),
        ("euc_jp", "// 日本語のテキストです\n"),
        ("gbk", "// 这是中文注释\n"),
        ("big5", "// 這是中文許功蓋\n"),
        ("euc_kr", "// 이것은 한국어 주석입니다\n"),
        ("cp1251", "# coding: cp1251\n# привет\n"),
        ("cp1252", "// it\u2019s d\xe9j\xe0 vu \u2013 na\xefve \xc4NDERUNG\n"),
    ],
)
def test_legacy_encodings_are_read_and_edited_as_text(codec, text):
    data = (text + "a\\b\n").encode(codec)
    last = text.strip()[-3:]
    with Workspace() as ws:
        ws.write_bytes("f", data)
        assert ws.read_text("f") == text + "a\\b\n"
    # Some second bytes of those characters are backslashes.
    assert edited(data, "replace", "\\", last, all=True)[0] == f"{text}a{last}b\n".encode(codec)
    assert refused(data, "replace", "a\\b", "\U0001f600", encoding=codec).code == "illegal_byte_sequence"


@pytest.mark.parametrize(
    ("data", "old", "new", "expected"),
    [
        (
            b"func f() {\n\tif on {\n\t\tgo1()\n\t}\n}\n",
            "    if on {\n        go1()\n    }",
            "    if on {\n        go2()\n    }",
            b"func f() {\n\tif on {\n\t\tgo2()\n\t}\n}\n",
        ),
        (
            b"\tif a:\n\t\tb\n",
            "  if a:\n    b\n",
            "  if a:\n    if c:\n      b\nd\n",
            b"\tif a:\n\t\tif c:\n\t\t\tb\nd\n",
        ),
        (
            b"class A:\r\n    def f():\r\n        x\r\n",
            "def f():\n    x",
            "def f():\n    y\n\n    z",
            b"class A:\r\n    def f():\r\n        y\r\n\r\n        z\r\n",
        ),
        (
            b"    a = 1  \n    b = 2 \n    c\n",
            "a = 1\n    b = 2",
            "a = 1\n    b = 3\n    d",
            b"    a = 1  \n    b = 3\n    d \n    c\n",
        ),
        (b"x = f(1,  \n      2) + 3\n", "f(1,\n  2)", "g(1,\n  4)", b"x = g(1,\n      4) + 3\n"),
        (b"def f():\n    a\n", "\ta", "\tif x:\n\t\ta", b"def f():\n    if x:\n        a\n"),
        (b"\ta\n\tb\n\tc\n", "    b\n", "", b"\ta\n\tc\n"),
    ],
)
def test_indentation_is_forgiven_fitted_and_reported(data, old, new, expected):
    assert edited(data, "replace", old, new) == (expected, ["inexact_match"])
    assert refused(data, "replace", old, new, exact=True).code == "no_match"


@pytest.mark.parametrize(
    ("data", "old", "new", "told"),
    [
        (
            b"begin\n  rate = 5\n  cap = 40\nend\n",
            "begin\n  rate = 6\n  cap = 40\nend",
            "begin\nend",
            "2 |   rate = 5",
        ),
        (b"size: 10\xc2\xa0kg\n", "10 kg", "12 kg", "Line 1 has NO-BREAK SPACE (U+00A0)"),
        (b"x\nit's here\n", "it\u2019s here", "gone", "U+2019"),
        ("cafe\u0301 noir\n".encode(), "caf\xe9 noir", "tea", "Unicode form"),
        (b"level = high\n", "level = low", "level = high", "already on line 1"),
        (b"if a:\n    b\n", "if a:\nb", "if a:\n    b", "already on line 1"),
        (b"a  =  1\n", "a = 1", "a = 2", "1 | a  =  1"),
        (b"max = 1\n\ty\n", "x = 1\n y", "z", "not found"),
        (b"", "a", "b", "nor anything like it"),
    ],
)
def test_a_miss_is_explained(data, old, new, told):
    error = refused(data, "replace", old, new)
    assert error.code == "no_match" and told in str(error)


def test_an_exact_miss_names_the_tabs():
    assert "tabs" in str(
        refused(b"\tif on {\n\t\tgo()\n", "replace", "    if on {\n        go()", "x", exact=True)
    )


@pytest.mark.parametrize(
    ("data", "old", "told"),
    [
        (b"go\nstop\ngo\n", "go", "lines 1, 3"),
        (b"aaa", "aa", "2 times"),
        (b"\ta\nb\x0c\r\n\t\ta\n", "  a", "lines 1, 3"),
    ],
)
def test_several_matches_are_listed(data, old, told):
    error = refused(data, "replace", old, "x")
    assert error.code == "ambiguous_match" and told in str(error)


def test_bad_text_edits_are_refused():
    assert refused(b"go\n", "replace", "", "#", all=True).code == "invalid_arguments"
    assert refused(b"a\0", "replace", "a", "b").code == "illegal_byte_sequence"
    assert refused(b"a", "write_text", "\ud800").code == "illegal_byte_sequence"
    assert refused(b"a\n", "insert", 2, "b").code == "invalid_arguments"


@pytest.mark.parametrize(
    ("data", "line", "text", "expected"),
    [
        (b"\xef\xbb\xbfa\r\n", 0, "x", b"\xef\xbb\xbfx\r\na\r\n"),
        (b"a\r\nb\n", 1, "x\ny\n", b"a\r\nx\r\ny\r\nb\n"),
        (b"a\r\nb", 2, "x\n", b"a\r\nb\r\nx"),
        (b"", 0, "x", b"x\n"),
    ],
)
def test_inserted_lines_fit_their_place(data, line, text, expected):
    assert edited(data, "insert", line, text)[0] == expected


def test_written_and_appended_text_keeps_the_files_form():
    data = "a\r\nb\r\n".encode("utf-16")
    assert edited(data, "write_text", "x\né\n")[0] == "x\r\né\r\n".encode("utf-16")
    assert edited(data, "append_text", "c\n")[0] == "a\r\nb\r\nc\r\n".encode("utf-16")
    assert edited(b"a\r\nb\nc\r\n", "write_text", "a\nB\nc\nd\n")[0] == b"a\r\nB\nc\r\nd\r\n"
    assert edited(b"\xef\xbb\xbf{}\r\n", "write_json", [1])[0] == b"\xef\xbb\xbf[\r\n  1\r\n]\r\n"
    assert edited(b"\0", "write_text", "é")[0] == "é".encode()


PIECES = [
    b"a",
    b"b",
    b" ",
    b"\n",
    b"\r\n",
    b"\r",
    b"\xe9",
    b"\xc3\xa9",
    b"\x95\x5c",
    b"\x81",
    b"\xef\xbb\xbf",
]
files = st.lists(st.sampled_from(PIECES), min_size=1, max_size=14).map(b"".join) | st.text(
    "aé\r\n\U0001f600", max_size=9
).map(lambda text: text.encode("utf-16"))


@given(files, st.data())
def test_whatever_is_read_can_be_written_back_and_replaced(data, draw):
    with Workspace() as ws:
        ws.write_bytes("f", data)
        text = ws.read_text("f")
        assert not ws.write_text("f", text)
        assume(text)
        start = draw.draw(st.integers(0, len(text) - 1))
        old = text[start : draw.draw(st.integers(start + 1, len(text)))]
        assert not ws.replace("f", old, old, all=True)
        ws.append_text("f", "z")
        assert ws.read_bytes("f").startswith(data)


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("        n = 0\n", "    n = 0", "    n = 0\n    k = 0", "        n = 0\n        k = 0\n"),
        ("        n = 0\n", "    n = 0", "    if x:\n        n = 0", "        if x:\n            n = 0\n"),
        ("\t\tn = 0\n", "\tn = 0", "\tk = 0\n\tn = 0", "\t\tk = 0\n\t\tn = 0\n"),
        ("        n = 0\n    k\n", "    n = 0\n", "", "    k\n"),
        ("  n\n    n\n", "  n", "  n\n  k", "  n\n  k\n    n\n    k\n"),
    ],
)
def test_a_match_that_begins_inside_indentation_is_reindented(ws, text, old, new, expected):
    ws.write_text("f", text)
    result = ws.replace("f", old, new, all=text.count(old) > 1)
    assert ws.read_text("f") == expected
    assert [note.kind for note in result.notes] == ["inexact_match"]


@pytest.mark.parametrize(
    ("old", "new", "exact"),
    [
        ("    n = 0", "    n = 1", False),
        ("n = 0", "n = 0\n        k = 0", False),
        (" 0", " 0\n k", False),
        ("    n = 0", "    n = 0\n    k = 0", True),
    ],
)
def test_other_exact_matches_are_replaced_as_given(ws, old, new, exact):
    ws.write_text("f", "        n = 0\n")
    assert ws.replace("f", old, new, exact=exact).notes == ()
    assert ws.read_text("f") == "        n = 0\n".replace(old, new)
