"""The server's guards and the command, through plain HTTP."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from treehold import store_for

from support.processes import TREEHOLD, cli, wait_until
from support.reviews import turn
from support.trees import contents, make


class Client:
    def __init__(self, address):
        self.url = urlsplit(address)
        self.origin = f"http://{self.url.netloc}"

    def ask(self, route, body=None, *, base=None, **headers):
        connection = http.client.HTTPConnection(self.url.hostname, self.url.port)
        connection.request("GET" if body is None else "POST", (base or self.url.path) + route, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def review(self, query):
        return "reviews/" + re.search(r'data-review="(\w+)"', self.ask(f"review?{query}").text)[1]


@pytest.fixture
def client(ws, server):
    turn(ws, "private prompt", {"a": b"x\n"})
    return Client(server())


def test_it_listens_on_loopback_and_every_request_needs_the_token(client):
    assert client.url.hostname == "127.0.0.1"
    for route in ("", "static/site.css", "files?path=a", "version/999", "health/findings"):
        assert client.ask(route).status == 200
        for base in ("/", "/wrong/", "/%C3%A9/", client.url.path[:-2] + "/", client.url.path[:-1] + "x/"):
            assert client.ask(route, base=base).status == 403


def test_only_the_pages_own_posts_change_anything(client, root):
    reject = client.review("step=s1") + "/reject"
    assert client.ask("", Host=f"rebound.invalid:{client.url.port}").status == 403
    assert client.ask("", Origin="http://other.invalid").status == 403
    assert client.ask(reject, Origin=client.origin).status == 405
    assert client.ask(reject, "{}").status == 403
    assert client.ask(reject, "{}", Origin="null").status == 403
    assert client.ask(reject, "{}", Origin=f"http://127.0.0.1:{client.url.port + 1}").status == 403
    assert client.ask(reject, "{}", Origin=client.origin, base="/").status == 403
    assert contents(root) == {"a": b"x\n"}
    assert client.ask(reject, "{}", Origin=client.origin).status == 200
    assert contents(root) == {}


def test_looking_changes_nothing_and_every_answer_has_the_policy(client, ws, root):
    ws.begin("d").write_text("a", "draft\n")
    make(root, {"a": b"mine\n"})
    views = (
        "",
        "review",
        "review?restore=s1^",
        "conflicts?draft=d",
        "drafts/state?draft=d",
        "static/icon.svg",
        "no",
    )
    for view in views:
        assert client.ask(view).getheader("Content-Security-Policy").startswith("default-src 'none';")
    assert contents(root) == {"a": b"mine\n"}
    assert [step.id for step in ws.steps()] == ["s1"]
    assert ws.checkpoints() == []


def test_bad_arguments_are_refused_with_a_reason(client, root):
    (root.parent / "beside.png").write_text("outside")
    review = client.review("step=s1")
    for route in (
        *(
            "review?step=x",
            "review?from=nowhere",
            "review?outside=1",
            "review?draft=none",
            "review?restore=%00",
        ),
        *(
            "files?path=../beside.png",
            "files/image?path=../beside.png",
            "files?path=%00",
            "files?path=a&first=-1",
        ),
        *("static/../guard.py", "?before=" + "9" * 99, "?path=..", "reviews/old/summary", "timeline/counts"),
        *(f"{review}/7/diff", f"{review}/0/context?hunk=9", f"{review}/0/image?side=old", "review?from=%ff"),
    ):
        assert client.ask(route).status in (400, 404, 409), route
    for action, body in [
        ("reject", "["),
        ("reject", '{"file": -1}'),
        ("reject", '{"hunk": 0}'),
        ("reject", '{"file": 0, "hunk": 5}'),
        ("take-back", '{"steps": ["x"]}'),
        ("commit", "{}"),
        ("comment", json.dumps({"file": 0, "side": "new", "line": 9, "text": "x"})),
        ("comment", json.dumps({"file": 0, "side": "new", "line": 1, "text": "x" * 10_001})),
    ]:
        answer = client.ask(f"{review}/{action}", body, Origin=client.origin)
        assert answer.status in (400, 409), body
        assert json.loads(answer.text)["message"]
    assert contents(root) == {"a": b"x\n"}


def test_damaged_notes_are_reported_and_left_as_they_are(client, root):
    keep = client.review("step=s1") + "/keep"
    notes = store_for(root) / "review.json"
    notes.write_text('{"comments": [')
    assert str(notes) in client.ask(keep, "{}", Origin=client.origin).text
    assert notes.read_text() == '{"comments": ['


def test_a_port_that_is_taken_is_named(client, root):
    done = cli(root, "ui", "--no-open", "--port", client.url.port, status=1)
    assert f"port {client.url.port} cannot be used" in done.stderr.decode()


def test_the_browser_is_given_an_address_that_works_once(root, tmp_path):
    opened = tmp_path / "opened"
    make(
        tmp_path,
        {"browser": (f'#!/bin/sh\necho "$1" > {opened}.new && mv {opened}.new {opened}\n'.encode(), 0o755)},
    )
    environment = os.environ | {"BROWSER": str(tmp_path / "browser")}
    with subprocess.Popen(
        [*TREEHOLD, "-C", root, "ui", "--json"], stdout=subprocess.PIPE, env=environment
    ) as server:
        try:
            address = json.loads(server.stdout.readline())["url"]
            wait_until(opened.exists)
            launched = Client(opened.read_text().strip())
            assert launched.url.path not in address
            assert launched.origin + launched.ask("").getheader("Location") == address
            assert launched.ask("").status == 403
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def test_without_the_extra_it_says_what_to_install(root):
    code = "import sys; sys.modules['jinja2'] = None; from treehold._cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "ui"], cwd=root, capture_output=True, text=True)
    assert done.returncode == 1
    assert "needs the `ui` extra" in done.stderr
