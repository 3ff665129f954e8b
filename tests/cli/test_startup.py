"""What a command imports, which is most of the time that it takes."""

import click
import pytest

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
    assert len(loaded) <= 8
