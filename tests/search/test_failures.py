"""A search that is refused or fails is never taken for one that found nothing."""

import subprocess
import sys

import pytest

from treehold import Rules

from support.trees import make, reasons


@pytest.mark.parametrize("files", [{}, {"secret": b"x", "d/secret": b"x"}])
def test_a_page_says_that_its_root_was_denied(root, ws, files):
    make(root, files)
    denied = ws.acting(authorizer=Rules([]))
    for page in (denied.glob("*"), denied.glob("**/s*"), denied.search("x")):
        assert not page
        assert reasons(page.incomplete) == {".": "denied"}


@pytest.mark.parametrize(
    ("error", "message"), [("MemoryError", "not enough memory"), ("KeyError", "KeyError")]
)
def test_any_failure_of_grep_has_status_2(root, error, message):
    make(root, {"f": b"ab\n"})
    program = f"""
import runpy, treehold
def fail(*arguments, **options):
    raise {error}
treehold.Workspace.search = fail
runpy.run_module("treehold", run_name="__main__")
"""
    done = subprocess.run(
        [sys.executable, "-c", program, "grep", "ab"], cwd=root, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert message in done.stderr
