"""Envelopes: an anchor bounds its hunk, and what Codex accepts is accepted."""

import pytest

from treehold import AmbiguousMatchError, NoMatchError, Workspace

CLASSES = """\
class Reader:
    def read(self):
        return 1

class Writer:
    def close(self):
        return 1
"""


def update(body, name="f"):
    return f"*** Begin Patch\n*** Update File: {name}\n{body}*** End Patch\n"


def patched(text, patch, name="f"):
    """Return the file's text after the patch, and the kinds of the notes."""
    with Workspace() as ws:
        ws.write_text(name, text)
        result = ws.patch(patch)
        return ws.read_text(name), [note.kind for note in result.notes]


@pytest.mark.parametrize(
    "body",
    [
        "@@ class Reader:\n@@ def close(self):\n-        return 1\n+        return 2\n",
        "@@ class Reader:\n@@ def close(self):\n+        flush()\n",
        "@@ class Reader:\n     def close(self):\n-        return 1\n+        return 2\n",
        "@@ class Reader:\n     def close(self):\n-        return 1\n+        return 2\n*** End of File\n",
    ],
)
def test_a_hunk_does_not_leave_its_class(body):
    with pytest.raises(NoMatchError, match="under 'class Reader:'"):
        patched(CLASSES, update(body))


BLOCKS = [
    ("a.py", "def a(", "def a(\n    x,\n) -> int:\n    IN\n\ndef b():\n    OUT\n"),
    ("a.py", "def a():", 'def a():\n    s = """\ntext\n"""\n# note\n    IN\ndef b():\n    OUT\n'),
    ("a.py", "def a():", "def a():\n    s = '{'  # {\n    IN\ndef b():\n    OUT\n"),
    ("a.py", "@route", "@route(\n    1,\n)\ndef a():\n    IN\n@other\ndef b():\n    OUT\n"),
    ("a.py", "class A", "# See class A.\nclass A:\n    IN\nclass AB:\n    OUT\n"),
    ("a.py", "try:", "try:\n    1\nexcept E:\n    IN\nif x:\n    OUT\n"),
    ("a.c", "int a(void)", "int a(void)\n{\n#if X\nout:\n    IN\n}\nint b(void)\n{\n    OUT\n}\n"),
    ("a.cc", "namespace n {", "namespace n {\nint a() {\n}\n    IN\n}\nint b() {\n    OUT\n}\n"),
    ("a.rs", "fn a", "fn a<'x>(s: &'x T)\nwhere\n    T: U,\n{\n    IN\n}\nfn b() {\n    OUT\n}\n"),
    ("a.go", "func a() {", "func a() {\n\ts := `\n}\n`\n    IN\n}\nfunc b() {\n    OUT\n}\n"),
    ("a.rb", "def a", "def a\n  s = <<~TEXT\nx\nTEXT\n    IN\nend\ndef b\n    OUT\nend\n"),
    ("a.yml", "a:", "a:\n- x:\n    IN\nb:\n    OUT\n"),
    ("a.yml", "- name: a", "- name: a\n    IN\n- name: b\n    OUT\n"),
    ("a.toml", "[a]", "[a]\nx = 1\n[a.sub]\n    IN\n[b]\n    OUT\n"),
    ("a.md", "## A", "## A\n```\n# code\n```\n### Sub\n    IN\n## B\n    OUT\n"),
]


@pytest.mark.parametrize(("name", "anchor", "text"), BLOCKS)
def test_a_hunk_reaches_all_of_its_block(name, anchor, text):
    patch = update(f"@@ {anchor}\n-    IN\n+    NEW\n", name)
    assert patched(text, patch, name) == (text.replace("IN", "NEW"), [])


@pytest.mark.parametrize(("name", "anchor", "text"), BLOCKS)
def test_a_hunk_does_not_reach_the_next_block(name, anchor, text):
    with pytest.raises(NoMatchError, match="is not under"):
        patched(text, update(f"@@ {anchor}\n-    OUT\n+    NEW\n", name), name)


@pytest.mark.parametrize(
    ("text", "body", "expected"),
    [
        ("import os\nx\n", "@@ import os\n-x\n+y\n", "import os\ny\n"),
        (
            "def a():\n 1\ndef b():\n 2\n",
            "@@ def a():\n  1\n def b():\n- 2\n+ 3\n",
            "def a():\n 1\ndef b():\n 3\n",
        ),
        ("def a():\n 1\ndef a():\n 2\n", "@@ def a():\n- 2\n+ 3\n", "def a():\n 1\ndef a():\n 3\n"),
        ("def a():\n x\n x\n", "@@ def a():\n- x\n+ 1\n@@ def a():\n- x\n+ 2\n", "def a():\n 1\n 2\n"),
        ("x\nx\n", "@@\n-x\n+1\n@@\n-x\n+2\n", "1\n2\n"),
        ("a\nb\n", "-b\n+B\n*** End of File\n\n", "a\nB\n"),
        ("*** End Patch\n*** Delete File: f\nx\n", " *** End Patch\n *** Delete File: f\n-x\n", None),
    ],
)
def test_an_exact_envelope_gets_no_note(text, body, expected):
    assert patched(text, update(body)) == (expected or text.removesuffix("x\n"), [])


def test_context_that_fits_twice_is_refused():
    with pytest.raises(AmbiguousMatchError):
        patched("x\nx\nx\n", update("@@\n-x\n+1\n@@\n-x\n+2\n"))


INEXACT = [
    ("a\n", " *** Begin Patch\n*** Update File: f\n@@\n-a\n+b\n*** End Patch\n", "b\n"),
    ("a\n", "*** Begin Patch\n  *** Update File: f\n@@\n-a\n+b\n*** End Patch\n", "b\n"),
    ("a\n", "*** Begin Patch \n*** Update File: f\n@@\n-a\n+b\n *** End Patch\n", "b\n"),
    ("    a\n    b\n", update("@@\n a\n-    b\n+    c\n"), "    a\n    c\n"),
    ("a \u2013 \u201cb\u201d\nc\n", update('@@\n a - "b"\n-c\n+d\n'), "a \u2013 \u201cb\u201d\nd\n"),
    ("a - b\n", update("@@\n-a\u00a0\u2014 b\n+c\n"), "c\n"),
    ("x\nit\u2019s\nx\n", update("@@ it's\n-x\n+y\n"), "x\nit\u2019s\ny\n"),
    ("a\nb\nc\n", update("@@\n-a\n+A\n\n@@\n-c\n+C\n"), "A\nb\nC\n"),
    ("a\n", update("@@\n a\n \n+b\n"), "a\n\nb\n"),
    ("a\n", update("@@\n-a\n-\n+b\n+\n"), "b\n"),
]


@pytest.mark.parametrize(("text", "patch", "expected"), INEXACT)
def test_what_codex_forgives_is_applied_with_a_note(text, patch, expected):
    assert patched(text, patch) == (expected, ["inexact_match"])


def test_every_marker_may_be_indented(ws):
    ws.write_text("f", "a\n")
    ws.patch(" *** Begin Patch\n *** Update File: f\n-a\n+b\n *** Add File: g\n+c\n *** End Patch\n")
    assert (ws.read_text("f"), ws.read_text("g")) == ("b\n", "c\n")


def test_a_diff_is_not_forgiven_its_indentation():
    with pytest.raises(NoMatchError):
        patched("    a\n", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n")


@pytest.mark.parametrize(
    ("anchor", "text"),
    [
        ("def a(): pass", "def a(): pass\n\ndef b():\n    OUT\n"),
        ("class A", "class A(Exception): ...\nclass B:\n    OUT\n"),
        ("function a() {}", "function a() {}\nfunction b() {\n    OUT\n}\n"),
        ("int a()", "int a() { return 0; }\nint b() {\n    OUT\n}\n"),
        ("def a", "def a\nend\ndef b\n    OUT\nend\n"),
        ("def load", "def load_all():\n    OUT\n"),
        ("class Reader", "class ReaderPool:\n    OUT\n"),
        ("def load():", "# def load():\nx = 1\ndef b():\n    OUT\n"),
    ],
)
def test_the_name_of_a_definition_does_not_lead_into_another(anchor, text):
    with pytest.raises(NoMatchError):
        patched(text, update(f"@@ {anchor}\n-    OUT\n+    NEW\n"))


def test_a_definition_on_one_line_may_be_the_line_before_a_hunk():
    patch = update("@@ def a(): pass\n-x = 1\n+x = 2\n")
    assert patched("def a(): pass\nx = 1\n", patch) == ("def a(): pass\nx = 2\n", [])


@pytest.mark.parametrize(
    ("text", "body", "expected", "notes"),
    [
        ("def a():\n  1\n", "@@ def a():\n+  0\n", "def a():\n  0\n  1\n", []),
        ("import a\nx\n", "@@ import a\n+import b\n", "import a\nimport b\nx\n", []),
        ("def a(): pass\n", "@@ def a(): pass\n+x\n", "def a(): pass\nx\n", []),
        ("a:\n- x\n", "@@ a:\n+- w\n", "a:\n- w\n- x\n", []),
        ("int a()\n{\n  x;\n}\n", "@@ int a()\n+  w;\n", "int a()\n{\n  w;\n  x;\n}\n", ["inexact_match"]),
        ("a() {\n  x\n}\ny\n", "@@ a() {\n+b() {}\n", "a() {\n  x\n}\nb() {}\ny\n", ["inexact_match"]),
        (
            "def a():\n  1\n\n# About c\nc = 3\n",
            "@@ def a():\n+\n+def b():\n+  2\n",
            "def a():\n  1\n\ndef b():\n  2\n\n# About c\nc = 3\n",
            ["inexact_match"],
        ),
    ],
)
def test_an_addition_with_no_context_does_not_part_an_anchor_from_its_body(text, body, expected, notes):
    assert patched(text, update(body)) == (expected, notes)


def test_an_anchor_in_place_of_a_range_bounds_the_hunk_of_a_diff():
    with pytest.raises(NoMatchError, match="under 'class Reader:'"):
        patched(CLASSES, "--- a/f\n+++ b/f\n@@ class Reader:\n-    def close(self):\n+    def shut(self):\n")


@pytest.mark.parametrize("header", ["@@ ... @@", "@@ rename it @@", "@@ -x,y +x,y @@", "@@ class Writer: @@"])
def test_other_text_in_place_of_a_range_does_not_stop_a_diff(header):
    patch = f"--- a/f\n+++ b/f\n{header}\n-    def close(self):\n+    def shut(self):\n"
    assert patched(CLASSES, patch) == (CLASSES.replace("close", "shut"), [])
