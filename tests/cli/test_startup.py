"""What a command imports, which is most of the time that it takes."""

import inspect
import typing

import click
import pytest

import treehold
from treehold import Workspace, _api
from treehold._cli import overview
from treehold._cli.main import _treehold

from support.processes import modules_loaded_by


def test_the_written_help_is_what_click_would_print():
    """To add a command, give it a line in `overview.HELP`."""
    context = click.Context(_treehold, info_name="treehold", terminal_width=78, **_treehold.context_settings)
    assert context.get_help() + "\n" == overview.HELP


@pytest.mark.parametrize("option", ["--version", "--help", "-h"])
def test_the_version_and_the_help_import_no_library(root, option):
    loaded = modules_loaded_by(root, option)
    assert {name for name in loaded if not name.startswith("treehold")} <= {"gc"}
    assert len(loaded) <= 10


_UNWANTED = {
    *(
        "asyncio",
        "chardet",
        "concurrent",
        "difflib",
        "logging",
        "numpy",
        "rapidfuzz",
        "regex",
        "rich",
        "tomllib",
    ),
    "treehold._api",
    "treehold._checkout",
    "treehold._edit.edit",
    "treehold._instructions.files",
    "treehold._threads.pool",
    "treehold._transaction",
    "treehold._undo",
    "treehold._watch",
    "treehold._writer.writer",
}


@pytest.mark.parametrize(
    ("command", "most", "starts_processes"),
    [
        ("status", 210, False),
        ("log", 182, False),
        ("diff", 180, False),
        ("checkpoint", 176, False),
        ("grep new", 204, True),
        ("run -- true", 192, True),
    ],
)
def test_a_common_command_loads_few_modules(root, ws, command, most, starts_processes):
    """If this fails, look for the new import with `python -X importtime`, before raising the limit."""
    ws.checkpoint()
    ws.write_text("a.txt", "new\n")
    ws.close()  # This ends its batch, for which a command would otherwise need the writer.
    loaded = modules_loaded_by(root, *command.split())
    assert loaded & _UNWANTED == set()
    assert starts_processes or "subprocess" not in loaded
    assert len([name for name in loaded if name.startswith("treehold")]) <= most


def test_undo_does_not_import_the_whole_api(root, ws):
    ws.write_text("a.txt", "new\n")
    assert "treehold._api" not in modules_loaded_by(root, "undo")


def test_a_name_that_is_imported_by_a_shortcut_is_the_public_one():
    for name in " ".join(treehold._SHORTCUTS.values()).split():
        assert treehold.__getattr__(name) is getattr(_api, name)


def test_the_types_of_a_workspaces_methods_can_be_resolved():
    """Agent frameworks do this to a method that is given to them as a tool."""
    methods = inspect.getmembers(Workspace, inspect.isroutine)
    hints = {name: typing.get_type_hints(method) for name, method in methods if not name.startswith("_")}
    assert hints["glob"]["return"] == treehold.Page[str]
