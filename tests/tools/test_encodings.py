"""The `encoding` argument, and what a model is told about a file's encoding."""

import json

import pytest

from treehold.tools import Toolbox

from support.tooling import code, ok, replace, within, write
from support.trees import make

RUSSIAN = "Привет, мир! Это обычный текст на русском языке.\nВторая строка этого файла.\n"  # noqa: RUF001
GERMAN = "Größe\nTür\n"


@pytest.fixture
def box(root, ws):
    make(root, {"ru.txt": RUSSIAN.encode("cp1251"), "de.txt": GERMAN.encode("cp850")})
    return Toolbox(ws)


def test_a_read_names_the_encoding_that_was_detected(box):
    result = box.call("workspace_read", {"path": "ru.txt"})
    assert result.data["content"] == RUSSIAN
    assert result.data["encoding"] == "cp1251"
    assert result.text.endswith("\n[Encoding: cp1251. Pass encoding to override it.]")


@pytest.mark.parametrize("encoding", [None, "", "utf-8"])
def test_a_read_of_utf8_says_nothing_of_its_encoding(root, box, encoding):
    make(root, {"a.txt": "é\n".encode()})
    result = box.call("workspace_read", {"path": "a.txt", "encoding": encoding})
    assert result.text == "1\té"
    assert "encoding" not in result.data


@pytest.mark.parametrize(
    ("part", "content"),
    [({}, GERMAN), ({"start_line": 2}, "Tür\n"), ({"end_line": 1}, "Größe\n"), ({"offset": 4}, "ße\nTür\n")],
)
def test_reading_in_a_given_encoding(box, part, content):
    data = ok(box, "read", path="de.txt", encoding="cp850", **part)
    assert data["content"] == content
    assert data["encoding"] == "cp850"


def test_pages_of_a_long_line_in_a_given_encoding_add_up(root, box):
    text = "Größe " * 500
    make(root, {"long.txt": text.encode("cp850")})
    page = within(box, "read", 1024, path="long.txt", encoding="cp850")
    content = page["content"]
    while page.get("truncated"):
        page = within(box, "read", 1024, path="long.txt", encoding="cp850", offset=page["next_offset"])
        content += page["content"]
    assert content == text


def test_a_given_encoding_reads_what_looks_binary(root, box):
    make(root, {"wide.txt": GERMAN.encode("utf-16-le")})
    assert code(box, "read", path="wide.txt") == "illegal_byte_sequence"
    assert ok(box, "read", path="wide.txt", encoding="utf-16-le")["content"] == GERMAN


def test_an_image_is_an_image_whatever_encoding_is_given(root, box):
    make(root, {"i.png": b"\x89PNG\r\n\x1a\n\0\0\0"})
    result = box.call("workspace_read", {"path": "i.png", "encoding": "utf-16"})
    assert result.image.media_type == "image/png"


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (write("de.txt", "Öl\n"), "Öl\n"),
        ({"op": "write_json", "path": "de.txt", "text": '"Öl"'}, '"Öl"\n'),
        ({"op": "append_text", "path": "de.txt", "text": "Öl\n"}, "Größe\nTür\nÖl\n"),
        (replace("de.txt", "Tür", "Öl"), "Größe\nÖl\n"),
        ({"op": "insert", "path": "de.txt", "line": 1, "text": "Öl\n"}, "Größe\nÖl\nTür\n"),
        ({"op": "replace_across", "pattern": "Tür", "replacement": "Öl"}, "Größe\nÖl\n"),
        ({"op": "patch", "text": "--- a/de.txt\n+++ b/de.txt\n@@ -2 +2 @@\n-Tür\n+Öl\n"}, "Größe\nÖl\n"),
    ],
    ids=lambda value: value["op"] if isinstance(value, dict) else "",
)
def test_each_edit_of_text_takes_an_encoding(root, box, edit, expected):
    ok(box, "read", path="de.txt", encoding="cp850")
    data = ok(box, "apply", edits=[edit | {"encoding": "cp850"}])
    assert (root / "de.txt").read_bytes() == expected.encode("cp850")
    assert "notes" not in data


def test_a_new_file_gets_the_given_encoding(root, box):
    ok(box, "apply", edits=[write("new.txt", RUSSIAN) | {"encoding": "cp1251"}])
    assert (root / "new.txt").read_bytes() == RUSSIAN.encode("cp1251")


def test_the_overwrite_guard_holds_with_a_given_encoding(root, box):
    edits = [write("de.txt", "Öl\n") | {"encoding": "cp850"}]
    assert code(box, "apply", edits=edits) == "conflict"
    ok(box, "read", path="de.txt", encoding="cp850")
    make(root, {"de.txt": "Größe\nKäse\n".encode("cp850")})
    ok(box, "read", path="de.txt", encoding="cp850", end_line=1)
    assert code(box, "apply", edits=edits) == "conflict"
    ok(box, "read", path="de.txt", encoding="cp850")
    ok(box, "apply", edits=edits)
    assert (root / "de.txt").read_bytes() == "Öl\n".encode("cp850")


def test_a_read_in_an_encoding_that_does_not_fit_fails_and_does_not_count(root, box):
    make(root, {"odd.txt": b"abc"})
    error = box.call("workspace_read", {"path": "odd.txt", "encoding": "utf-16"}).error
    assert error["path"] == "odd.txt"
    assert "do not fit the encoding utf-16" in error["message"]
    assert code(box, "apply", edits=[write("odd.txt", "x")]) == "conflict"


@pytest.mark.parametrize("dry_run", [True, False])
def test_an_edit_in_a_guessed_encoding_names_it_and_the_path(box, dry_run):
    result = box.call("workspace_apply", {"edits": [replace("ru.txt", "мир", "друг")], "dry_run": dry_run})
    assert result.data["notes"] == ["guessed_encoding"]
    assert result.data["guessed_encodings"] == {
        "count": 1,
        "files": [{"path": "ru.txt", "encoding": "cp1251"}],
        "hint": "Pass encoding to override it.",
    }
    assert result.text.endswith(
        "\n[note: guessed_encoding: ru.txt was written as cp1251. Pass encoding to override it.]"
    )


@pytest.mark.parametrize("both_forms", [True, False])
def test_many_guessed_encodings_keep_to_the_budget(root, ws, both_forms):
    make(root, {f"many/file-{number}.txt": RUSSIAN.encode("cp1251") for number in range(30)})
    edit = {"op": "replace_across", "pattern": "мир", "replacement": "друг"}
    result = Toolbox(ws, max_bytes=1024, both_forms=both_forms).call("workspace_apply", {"edits": [edit]})
    sizes = [len(json.dumps(result.data)), len(json.dumps(result.text))]
    assert (sum(sizes) if both_forms else max(sizes)) <= 1024
    assert result.data["guessed_encodings"]["count"] == 30
    assert "many/file-0.txt was written as cp1251; 29 files are not listed" in result.text


@pytest.mark.parametrize("name", ["klingon", "base64", "a\0b"])
def test_an_unknown_encoding_is_an_error_that_says_so(root, box, name):
    message = f"encoding must be the name of a text encoding, such as 'utf-8' or 'cp1252', not {name!r}."
    read = box.call("workspace_read", {"path": "de.txt", "encoding": name})
    assert read.error == {"code": "invalid_arguments", "message": message}
    applied = box.call("workspace_apply", {"edits": [write("a", ""), write("b", "") | {"encoding": name}]})
    assert applied.error == {"code": "invalid_arguments", "message": f"edit 2: {message}"}
    assert not (root / "a").exists()


def test_text_that_the_encoding_cannot_hold_is_an_error_that_says_so(root, box):
    result = box.call("workspace_apply", {"edits": [replace("de.txt", "Tür", "мир") | {"encoding": "cp850"}]})
    assert "cp850, cannot hold" in result.error["message"]
    assert (root / "de.txt").read_bytes() == GERMAN.encode("cp850")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_writing_a_whole_file_in_a_given_encoding_converts_it(root, box, encoding):
    ok(box, "read", path="ru.txt")
    ok(box, "apply", edits=[{"op": "write_text", "path": "ru.txt", "text": RUSSIAN, "encoding": encoding}])
    assert (root / "ru.txt").read_bytes() == RUSSIAN.encode(encoding)
