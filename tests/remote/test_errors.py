"""Keys, and what is said when a remote cannot be used."""

import asyncio
import contextlib
import http.server
import json
import socket
import socketserver
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import zstandard
from blake3 import blake3

from treehold import (
    CorruptStoreError,
    DeniedError,
    Edit,
    ExistsError,
    InvalidArgumentError,
    NotFoundError,
    NotPermittedError,
    Reason,
    Remote,
    Rule,
    Rules,
    UnavailableError,
    UnsupportedError,
    Workspace,
)
from treehold._remote.files import object_store

from support.processes import start, wait
from support.remotes import all_objects, backend_of, files_of, free_port
from support.trees import make, reasons, sh, snapshot

CONFIG = "treehold-remote.json"
KEY = "a made-up key"


def touch_ignored_files(ws, root):
    """Get ignored content into the store in every way that there is. All of it has the word SECRET."""
    make(root, {".gitignore": b".env\n*.bin\ndata/\n", ".env": b"SECRET 1", "a": b"public"})
    make(
        root,
        {"data/db": b"SECRET 2", "data/gone": b"SECRET 3", "x.bin": b"\0SECRET 4", "y.bin": b"\0SECRET 5"},
    )
    make(root, {"z.bin": b"\0SECRET z", "moved.bin": b"\0SECRET m"})
    ws.checkpoint()
    ws.write_text(".env", "SECRET 6")
    ws.write_bytes("x.bin", b"\0SECRET 7")
    ws.write_text("data/new", "SECRET 8")
    ws.remove("data/gone")
    ws.move("moved.bin", "data/moved")
    ws.chmod("z.bin", 0o600)
    with ws.record(save=["y.bin"]):
        (root / "y.bin").write_bytes(b"\0SECRET 9")
    with ws.record(protect=True):
        sh(root, "echo SECRET 10 > data/db; echo SECRET 11 > .env")
    ws.undo()
    ws.redo()
    draft = ws.begin("idea")
    draft.write_text(".env", "SECRET 12")
    draft.write_text("data/drafted", "SECRET 13")
    draft.write_bytes("x.bin", b"\0SECRET 14")
    ws.remove("data", recursive=True)
    make(root, {"data/db": b"SECRET 15"})


def test_without_a_key_no_ignored_content_is_pushed(ws, root, directory_url, clone):
    touch_ignored_files(ws, root)
    result = ws.push(directory_url)
    assert reasons(result.skipped)[".env"] is Reason.KEPT_ASIDE
    assert reasons(result.skipped)["data"] is Reason.IGNORED
    pushed = all_objects(directory_url)
    assert b"public" in pushed
    assert b"SECRET" not in pushed
    assert set(snapshot(clone(directory_url).root)) == {".gitignore", "a"}
    assert Remote(directory_url).verify().ok


@pytest.mark.parametrize("is_drafted", [False, True])
def test_a_file_that_was_made_together_with_its_ignore_rule_is_not_pushed(
    ws, root, directory_url, is_drafted
):
    edits = [
        Edit.write_text(".gitignore", ".env\ndata/\n"),
        Edit.write_text(".env", "SECRET 1"),
        Edit.write_text("data/key", "SECRET 2"),
        Edit.write_text("a", "public"),
    ]
    if is_drafted:
        with ws.transaction("idea") as draft:
            for edit in edits:
                draft.apply([edit])
    else:
        ws.apply(edits)
    written = snapshot(root)
    ws.undo()
    assert snapshot(root) == {}
    ws.redo()
    assert snapshot(root) == written

    ws.push(directory_url)
    pushed = all_objects(directory_url)
    assert b"public" in pushed
    assert b"SECRET" not in pushed


def test_with_a_key_ignored_files_and_their_history_come_along(ws, root, url, clone):
    make(root, {".gitignore": b".env\ndata/\n", ".env": b"one", "data/db": b"precious"})
    with ws.record(protect=True):
        sh(root, "rm -r data; printf two > .env")
    assert ws.push(url, key=KEY).skipped == ()

    copy = clone(url, key=KEY)
    assert (copy.root / ".env").read_text() == "two"
    copy.undo()
    assert (copy.root / ".env").read_text() == "one"
    assert (copy.root / "data/db").read_text() == "precious"


def test_an_encrypted_remote_shows_no_content_and_no_hashes(ws, root, url, tmp_path):
    content = b"the quick brown fox"
    ws.write_bytes("telling-name", content)
    ws.push(url, key=KEY)
    files = files_of(url)
    visible = b"".join([*files.values(), *map(str.encode, files)])
    digest = blake3(content).digest()
    for secret in (content, b"telling-name", digest[:8], digest.hex()[:16].encode(), zstandard.FRAME_HEADER):
        assert secret not in visible


def test_a_clone_is_told_how_to_move_to_an_encrypted_remote(ws, directory_url, clone, tmp_path, monkeypatch):
    ws.write_text("a", "old")
    ws.write_text("a", "new")
    ws.push(directory_url)
    directory = clone(directory_url).root
    encrypted_url = str(tmp_path / "encrypted")
    monkeypatch.setenv("TREEHOLD_KEY", KEY)
    with Workspace.open(directory) as copy:
        with pytest.raises(UnavailableError) as refusal:
            copy.push(encrypted_url)
        assert "pull --full" in refusal.value.hint
    monkeypatch.delenv("TREEHOLD_KEY")
    with Workspace.open(directory) as copy:
        copy.pull(full=True)
        assert copy.push(encrypted_url, key=KEY).encrypted


def test_the_key_can_come_from_the_environment(ws, directory_url, clone, monkeypatch):
    ws.write_text("a", "old")
    ws.write_text("a", "new")
    monkeypatch.setenv("TREEHOLD_KEY", KEY)
    assert ws.push(directory_url).encrypted
    directory = clone(directory_url).root
    monkeypatch.delenv("TREEHOLD_KEY")
    with Workspace.open(directory) as copy:
        with pytest.raises(UnavailableError, match="no key was given"):
            copy.undo()
        copy.pull(key=KEY)
        copy.undo()
    assert (directory / "a").read_text() == "old"


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [(KEY, "another", "not the one"), (KEY, None, "no key was given"), (None, KEY, "is not encrypted")],
)
def test_a_key_that_does_not_fit(ws, url, clone, tmp_path, first, second, message):
    ws.push(url, key=first)
    before = files_of(url)
    with pytest.raises(DeniedError, match=message):
        clone(url, tmp_path / "copy", key=second)
    assert not (tmp_path / "copy").exists()
    with Workspace.open(tmp_path / "other") as other, pytest.raises(DeniedError, match=message):
        other.push(url, name="other", key=second)
    assert files_of(url) == before


def test_no_remote_and_no_such_name(ws, url, clone):
    with pytest.raises(NotFoundError, match="there is no remote at"):
        clone(url)
    ws.push(url)
    with pytest.raises(NotFoundError, match="no workspace named other"):
        clone(url, name="other")


def test_a_missing_bucket(ws, s3_url, clone):
    for call in (ws.push, clone):
        with pytest.raises(NotFoundError, match="the bucket of s3://no-such-bucket/x does not exist"):
            call("s3://no-such-bucket/x")


def test_a_missing_bucket_is_not_taken_for_a_missing_sandbox_snapshot(s3_url):
    errors = pytest.importorskip("agents.sandbox.errors")
    from treehold.integrations.openai_agents import TreeholdSnapshot

    assert not asyncio.run(TreeholdSnapshot(id="a", url=s3_url).restorable())
    snapshot = TreeholdSnapshot(id="a", url="s3://no-such-bucket/x")
    with pytest.raises(NotFoundError, match="the bucket"):
        asyncio.run(snapshot.restorable())
    with pytest.raises(errors.SnapshotRestoreError):
        asyncio.run(snapshot.restore())


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_denied_access(ws, s3_url, monkeypatch, variable):
    monkeypatch.setenv(variable, "made-up-and-wrong")
    with pytest.raises(DeniedError, match=r"access to s3://.* is denied"):
        ws.push(s3_url)


def test_plain_http_has_to_be_allowed(ws, s3_url, monkeypatch):
    monkeypatch.delenv("AWS_ALLOW_HTTP")
    with pytest.raises(InvalidArgumentError, match="AWS_ALLOW_HTTP"):
        ws.push(s3_url)


def test_a_forked_process_is_told_why_it_cannot_push(ws, s3_url):
    def push_in_child():
        with pytest.raises(UnsupportedError, match="forked"):
            ws.push()

    ws.push(s3_url)
    assert wait(start(push_in_child)) == 0


def test_a_newer_format(ws, url, clone):
    ws.push(url)
    backend_of(url).write(CONFIG, json.dumps({"format": 2, "all else": "has changed"}).encode())
    before = files_of(url)
    for call in (ws.push, ws.pull, lambda: clone(url), Remote(url).gc):
        with pytest.raises(UnsupportedError, match="has format 2"):
            call()
    assert files_of(url) == before


@pytest.mark.parametrize("key", [None, KEY])
@pytest.mark.parametrize("harm", ["flip", "cut", "empty", "delete"])
def test_a_damaged_pack(ws, root, url, clone, tmp_path, key, harm):
    make(root, {"a": b"content\n" * 100})
    ws.push(url, key=key)
    ((path, data),) = files_of(url, ["packs"]).items()
    harmed = {"flip": data[:20] + bytes([data[20] ^ 1]) + data[21:], "cut": data[:-3], "empty": b""}
    backend_of(url).delete(path) if harm == "delete" else backend_of(url).write(path, harmed[harm])

    with pytest.raises(CorruptStoreError, match=f"the remote is damaged: {path}"):
        clone(url, tmp_path / "copy", key=key)
    assert snapshot(tmp_path / "copy") == {}
    found = Remote(url, key=key).verify()
    assert found.damaged == ("main",)
    assert path in found.problems[0]

    # The workspace that was pushed is whole, and can take the damaged one's place.
    Remote(url, key=key).delete("main")
    ws.push()
    assert snapshot(clone(url, tmp_path / "copy", key=key).root) == snapshot(root)


@pytest.mark.parametrize("key", [None, KEY])
def test_one_pointer_cannot_stand_in_for_another(ws, directory_url, clone, key):
    ws.push(directory_url, key=key)
    backend_of(directory_url).write("names/other", files_of(directory_url)["names/main"])
    with pytest.raises(CorruptStoreError, match="names/other has been altered"):
        clone(directory_url, name="other", key=key)


@pytest.mark.parametrize("name", ["", "Main", "a/b", "..", ".hidden", "a b", "x" * 129, "a\n", 7])
def test_a_bad_name(ws, directory_url, name):
    with pytest.raises(InvalidArgumentError, match="cannot be a name"):
        ws.push(directory_url, name=name)
    assert not Path(directory_url).exists()


@pytest.mark.parametrize("bad", ["", "http://127.0.0.1/x", "s3://", "s3:///x", "a\0b", 7])
def test_a_bad_url(ws, bad):
    with pytest.raises(InvalidArgumentError, match="not the URL of a remote"):
        ws.push(bad)


def test_a_directory_that_holds_something_else_is_not_made_a_remote(ws, tmp_path):
    make(tmp_path / "documents", {"letter": b"dear"})
    with pytest.raises(ExistsError, match="not a remote, and is not empty: it holds 'letter'"):
        ws.push(tmp_path / "documents")
    assert snapshot(tmp_path / "documents").keys() == {"letter"}
    make(tmp_path / "cut-off", {"lock": b"", "lock.gate": b"", "temporary/file": b""})
    assert ws.push(tmp_path / "cut-off").changed


def test_a_remote_inside_the_workspace(ws, root):
    with pytest.raises(InvalidArgumentError, match="inside the workspace"):
        ws.push(root / "backup")
    assert snapshot(root) == {}


def test_rules_are_not_got_round(ws, directory_url, clone):
    ws.write_text("a", "one")
    ws.push(directory_url)
    copy = clone(directory_url)
    ws.write_text("a", "two")
    with pytest.raises(NotPermittedError):
        ws.acting(authorizer=Rules([Rule("deny", "read", "a")])).push()
    ws.push()
    with pytest.raises(DeniedError):
        copy.acting(authorizer=Rules([Rule("deny", "write", "a")])).pull()
    assert (copy.root / "a").read_text() == "one"


def test_a_missing_extra_is_named(ws, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    monkeypatch.delitem(sys.modules, object_store.__name__)
    with pytest.raises(UnsupportedError, match="extra `remote`"):
        ws.push("s3://bucket/x")


@contextlib.contextmanager
def serving(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.server_address[1]}"
    finally:
        server.shutdown()
        thread.join()
        server.server_close()


@pytest.mark.parametrize("honoured", ["nothing", "If-Match", "If-None-Match"])
def test_a_server_that_ignores_conditional_writes_is_refused(ws, use_endpoint, honoured):
    written = []

    class Careless(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(404)

        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            written.append(self.path)
            self.answer(412 if honoured in self.headers else 200)

        def answer(self, status):
            self.send_response(status)
            self.send_header("ETag", f'"{len(written)}"')
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with serving(http.server.HTTPServer(("127.0.0.1", 0), Careless)) as endpoint:
        use_endpoint(endpoint)
        with pytest.raises(UnsupportedError, match="ignores conditional writes"):
            ws.push("s3://bucket/x")
    assert set(written) == {"/bucket/x/probe"}


def test_a_server_that_is_down(ws, use_endpoint, monkeypatch):
    use_endpoint(f"http://127.0.0.1:{free_port()}")
    monkeypatch.setitem(object_store._RETRIES, "max_retries", 1)
    with pytest.raises(UnavailableError, match="cannot be reached"):
        ws.push("s3://bucket/x")


def test_requests_whose_answers_are_lost_are_retried(ws, root, minio, s3_url, use_endpoint, clone):
    """A proxy passes every request to MinIO, but hangs up on the first answer to each."""
    seen = set()

    class Flaky(socketserver.StreamRequestHandler):
        def handle(self):
            head = []
            while (line := self.rfile.readline()).strip():
                head.append(line)
            sizes = [int(line.split(b":")[1]) for line in head if line.lower().startswith(b"content-length:")]
            body = self.rfile.read(sum(sizes))
            with socket.create_connection(("127.0.0.1", urlsplit(minio).port)) as upstream:
                upstream.sendall(b"".join(head) + b"Connection: close\r\n\r\n" + body)
                answer = upstream.makefile("rb").read()
            if (head[0], body) in seen:
                self.wfile.write(answer)
            seen.add((head[0], body))

    make(root, {"a": b"one"})
    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Flaky)) as endpoint:
        use_endpoint(endpoint)
        ws.push(s3_url)
        ws.write_text("a", "two")
        assert ws.push().changed
        assert snapshot(clone(s3_url).root) == snapshot(root)
