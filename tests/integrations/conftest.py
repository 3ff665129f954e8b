import socket

import pytest

from treehold.tools import Toolbox

from support.trees import make

_RULES = b"""default = "allow"

[[rules]]
effect = "deny"
operations = ["read", "write"]
path = "**/.env"
"""
_FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "latin-1": lambda text: text.encode("latin-1"),
}


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    """The frameworks swallow the errors of their telemetry, so attempts are counted as well as refused."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("these tests have no network")

    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert not attempts


@pytest.fixture
def box(ws):
    return Toolbox(ws, author="model")


@pytest.fixture
def guarded(root, ws):
    """A toolbox that may not touch `.env`, which `link` leads to."""
    make(root, {"treehold.toml": _RULES, ".env": b"KEY=hunter2\n", "a.txt": b"KEY=public\n"})
    (root / "link").symlink_to(".env")
    return Toolbox(ws, author="model")


@pytest.fixture
def encoded(root):
    """Makes a file in each form. Gives what each must hold once its line `old` has become `new` and `more`."""
    make(root, {f"{name}.txt": form("café crème\nold\nend\n") for name, form in _FORMS.items()})
    return {f"{name}.txt": form("café crème\nnew\nmore\nend\n") for name, form in _FORMS.items()}


@pytest.fixture
def picture(root):
    (root / "a.png").write_bytes(data := b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    return data
