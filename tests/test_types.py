"""Users' type checkers accept right calls of the public API, and reject wrong ones."""

import importlib.util
import inspect
import json
import re
import shutil
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import treehold
from treehold import AsyncWorkspace, Workspace

SAMPLE = Path(__file__).parent / "support" / "typed_program.py"
WRONG_LINES = {
    number for number, line in enumerate(SAMPLE.read_text().splitlines(), 1) if line.endswith("# wrong")
}


@pytest.fixture
def project(root):
    """A directory that holds only the sample, so that none of our own settings apply."""
    shutil.copy(SAMPLE, root / "program.py")
    return root


def test_mypy_rejects_exactly_the_wrong_calls(project):
    pytest.importorskip("mypy")
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    output = subprocess.run(command, cwd=project, capture_output=True, text=True).stdout
    rejected = {int(number) for number in re.findall(r"^program.py:(\d+): error", output, re.M)}
    assert rejected == WRONG_LINES, output


@pytest.mark.slow
def test_pyright_rejects_exactly_the_wrong_calls(project):
    package = importlib.util.find_spec("pyright")
    if package is None or shutil.which("node") is None:
        pytest.skip("pyright and Node.js are needed")
    # The package's own launcher would ask the network for newer versions.
    program = Path(package.origin).parent / "dist" / "index.js"
    command = ["node", program, "--outputjson", "--pythonpath", sys.executable, "program.py"]
    output = subprocess.run(command, cwd=project, capture_output=True, text=True).stdout
    errors = [each for each in json.loads(output)["generalDiagnostics"] if each["severity"] == "error"]
    assert {each["range"]["start"]["line"] + 1 for each in errors} == WRONG_LINES, output


@pytest.mark.parametrize("kind", [Workspace, AsyncWorkspace])
def test_help_shows_the_true_signature_of_an_edit(kind):
    signature = inspect.signature(kind.replace)
    assert list(signature.parameters)[:2] == ["self", "path"]
    assert signature.parameters["old"].annotation is str
    assert typing.get_type_hints(kind.replace)["return"] is treehold.Applied
    assert inspect.getdoc(kind.replace).startswith("Replace literal text")


def test_every_error_that_the_library_defines_is_exported():
    defined = vars(importlib.import_module("treehold._errors")).values()
    errors = {each.__name__ for each in defined if isinstance(each, type) and issubclass(each, Exception)}
    assert len(errors) > 20
    assert errors <= set(treehold.__all__)


def test_the_main_objects_say_what_they_are(root, ws):
    assert repr(ws) == f"<Workspace {str(root)!r}>"
    assert repr(ws.acting(author="me")) == f"<Workspace {str(root)!r} author='me'>"
    assert repr(Workspace()) == "<Workspace on MemoryFileSystem>"
    assert repr(AsyncWorkspace()) == "<AsyncWorkspace on MemoryFileSystem>"
    assert repr(ws.begin("fix")) == "<Transaction 'fix'>"
    assert repr(ws.conversation("chat")) == "<Conversation 'chat'>"
    assert repr(ws.write_text("a", "1")) == "<Applied: added 'a'>"
    with Workspace.open({"a": root / "a.d", "b": root / "b.d"}) as several:
        assert repr(several) == "<Workspace mounts=['a', 'b']>"
