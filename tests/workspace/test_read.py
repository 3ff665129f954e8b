import pickle

import pytest

from treehold import TreeholdError, Workspace

from support.trees import DIRECTORY, Link, make

SPANISH = "Mañana será otro día, señor. ¿Qué más querría usted?"
FILES = {
    "d/a.txt": b"\xef\xbb\xbfone\r\n",
    "d/e": DIRECTORY,
    "j.json": '{"k": [1]}'.encode("utf-16"),
    "latin": SPANISH.encode("cp1252"),
    "bin": (b"\0\1\2\3", 0o755),
    "to-d": Link("d/e/.."),
    "broken": Link("nowhere"),
}


@pytest.fixture(params=["now", "checkpoint", "before a step"])
def at(request, root, ws):
    make(root, FILES | {"absolute": Link(str(root / "d"))})
    if request.param == "now":
        return None
    checkpoint = ws.checkpoint()
    with ws.record() as step:
        make(root, {"d/a.txt": b"later", "d/new": b""})
    return checkpoint if request.param == "checkpoint" else f"{step}^"


def test_contents(root, ws, at):
    content = ws.read("/d//a.txt", at=at)
    assert (content.text, content.data, content.encoding) == ("one\r\n", FILES["d/a.txt"], "utf-8-sig")
    assert content.version == ws.info(root / "d/a.txt", at=at).version
    assert ws.read_text("to-d/a.txt", at=at) == ws.read_text("absolute/a.txt", at=at) == "one\r\n"
    assert ws.read_json("j.json", at=at) == {"k": [1]}
    assert ws.read_text("latin", at=at) == SPANISH
    assert ws.read_bytes("bin", offset=1, length=2, at=at) == b"\1\2"
    assert (ws.read("bin", at=at).text, ws.read_link("broken", at=at)) == (None, "nowhere")


def test_names_and_metadata(ws, at):
    paths = ["broken", "nowhere", "bin/x", "d/new", "to-d/e", ".", "D"]
    assert [ws.exists(path, at=at) for path in paths] == [True, False, False, False, True, True, False]
    info = ws.info("bin", at=at)
    assert (info.kind, info.size, info.mode) == ("file", 4, 0o755)
    assert [(each.path, each.kind) for each in ws.list("to-d", at=at)] == [
        ("to-d/a.txt", "file"),
        ("to-d/e", "directory"),
    ]
    assert [each.path for each in ws.tree(at=at)] == sorted([*FILES, "d", "absolute"])


@pytest.mark.parametrize(
    ("method", "path", "builtin", "code"),
    [
        ("read_bytes", "./missing", FileNotFoundError, "not_found"),
        ("read_bytes", "broken", FileNotFoundError, "not_found"),
        ("read_bytes", "d/", IsADirectoryError, "is_a_directory"),
        ("read_bytes", "bin/x", NotADirectoryError, "not_a_directory"),
        ("list", "bin", NotADirectoryError, "not_a_directory"),
        ("read_text", "bin", ValueError, "illegal_byte_sequence"),
        ("read_json", "latin", ValueError, "invalid_arguments"),
        ("read_link", "bin", ValueError, "invalid_arguments"),
        ("info", "../x", ValueError, "invalid_path"),
    ],
)
def test_errors_are_builtins_too_and_name_the_path_as_spelled(ws, at, method, path, builtin, code):
    with pytest.raises(builtin) as caught:
        getattr(ws, method)(path, at=at)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.path, str(error)) == (code, path, str(caught.value))


def test_what_a_revision_omitted_is_not_reported_absent(root, ws):
    make(root, {".gitignore": b"deps/\n", "deps/a": b"1"})
    checkpoint = ws.checkpoint()
    assert ws.read_bytes("deps/a") == b"1"
    with pytest.raises(TreeholdError, match="ignored"):
        ws.exists("deps/a", at=checkpoint)


def test_the_newest_checkpoint_with_a_label_wins(root, ws):
    for data in (b"1", b"2"):
        make(root, {"a": data})
        ws.checkpoint("it's; --")
    assert ws.read_bytes("a", at="it's; --") == b"2"


@pytest.mark.parametrize(
    "options",
    [{"ignore": "*.log"}, {"max_file_size": -1}, {"max_file_size": True}, {"gitignore": 0}, {"ignroe": []}],
)
def test_a_wrong_option_is_named(root, options):
    with pytest.raises(TreeholdError, match=next(iter(options))):
        Workspace.open(root, **options)


def test_progress_is_reported_to_its_end(root):
    make(root, {"a": b"1", "d/b": b"2"})
    reports = []
    with Workspace.open(root, progress=reports.append) as ws:
        ws.checkpoint()
    assert (reports[-1].activity, reports[-1].done, reports[-1].total) == ("scanning", 3, 3)
