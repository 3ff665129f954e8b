"""A search that is refused or fails is never taken for one that found nothing."""

import subprocess
import sys

import pytest

from treehold import Rule, Rules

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


HIDING_RULES = [
    Rules([]),
    Rules([Rule("allow", "read", "d/public")]),
    Rules([Rule("deny", "read", "**/secret")], default="allow"),
]


@pytest.mark.parametrize("rules", HIDING_RULES)
@pytest.mark.parametrize("secret", ["d/secret", "d/secret/x"])
def test_no_page_shows_whether_a_hidden_path_exists(root, ws, rules, secret):
    handle = ws.acting(authorizer=rules)
    globs = ["**/secret", "*/secret", "d/secret", "d/{secret,public}", "d/secret/*", "**/secret/x", "d/s*"]

    def answers():
        pages = [handle.glob(glob) for glob in globs] + [handle.search("x", include=glob) for glob in globs]
        for path in ("d/secret", "d/secret/x"):
            pages += [handle.glob("*", root=path), handle.glob("x", root=path), handle.search("x", root=path)]
        return [(list(page), page.skipped, page.incomplete) for page in pages]

    make(root, {"d/public": b"x"})
    without_secret = answers()
    make(root, {secret: b"x"})
    assert answers() == without_secret


def test_a_hidden_path_that_a_glob_spells_out_is_reported_as_denied(ws):
    page = ws.acting(authorizer=HIDING_RULES[-1]).glob("d/secret")
    assert reasons(page.incomplete) == {"d/secret": "denied"}
