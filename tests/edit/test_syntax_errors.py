import warnings

import pytest

from treehold import Edit, Rule, Rules

from support.trees import make


@pytest.mark.parametrize(
    ("name", "before", "after", "words"),
    [
        ("a.json", b'{"a": 1}', b'{"a": 1,\n}', "not valid JSON"),
        ("A.JSON", '{"a": 1}'.encode("utf-16"), b"", "not valid JSON"),
        ("a.ipynb", b"{}", b"[" * 100_000, "nested too deeply"),
        ("a.toml", b"a = 1\n", b"a = 1\na = 2\n", "at line 2"),
        ("a.toml", b"a = 1\n", b"a = '\xff'\n", "not valid TOML"),
        ("a.py", b"# coding: latin-1\nx = '\xe9'\n", b"if x:\npass\n", "at line 2"),
        ("a.py", b"def f():\n    return 1\n", b"def f():\n    pass\nreturn 1\n", "outside function"),
        ("a.pyi", b"", b"x\0", "not valid Python"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_change_that_breaks_a_file_says_how(root, ws, name, before, after, words):
    make(root, {name: before})
    assert words in ws.preview(Edit.write_bytes(name, after))[0].syntax_error
    assert words in ws.write_bytes(name, after)[0].syntax_error


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.json", b"// A comment\n{}", b"// Another\n{}"),
        ("a.json", b"1", b"9" * 5000),
        ("a.txt", b"{}", b"{"),
        ("a.py", b"x = 1\n", b"raise SystemExit('\\d' is 1)\n"),
        ("a.py", b"x = 1\n", b"(" + b" " * (1 << 20)),
    ],
    ids=["invalid before", "a long number", "another language", "only warnings", "too large"],
)
def test_other_changes_have_no_syntax_error(root, ws, name, before, after):
    make(root, {name: before})
    with warnings.catch_warnings(action="error"):
        assert ws.write_bytes(name, after)[0].syntax_error is None


def test_a_file_that_may_not_be_read_is_not_parsed(root, ws):
    make(root, {"a.toml": b"[secret]\n"})
    blind = ws.acting(authorizer=Rules([Rule("deny", "read_file", "a.toml")], default="allow"))
    assert blind.append_text("a.toml", "[secret]\n")[0].syntax_error is None
