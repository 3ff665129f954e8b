"""Matching globs, and refusing malformed ones."""

import functools

import pytest

from treehold import TreeholdError
from treehold._paths.glob import Globs


def matches(pattern, path):
    globs = Globs([pattern])
    return globs.matches(functools.reduce(globs.step, path.split("/"), globs.start))


@pytest.mark.parametrize(
    ("pattern", "yes", "no"),
    [
        ("*.py", ["a.py", ".py", ".a.py", "a\nb.py"], ["d/a.py", "a.PY", "a.pyc"]),
        ("**/*.py", ["a.py", "d/e/a.py", ".d/a.py"], ["a.py/x"]),
        ("src/**", ["src/a", "src/d/a"], ["src", "src2/a"]),
        ("a/**/**/b", ["a/b", "a/x/y/b"], ["a", "b"]),
        ("?[a-c][!x]", ["éay"], ["ay", "1dy", "1ax"]),
        ("{a,b{c,/d},}x", ["ax", "bcx", "b/dx", "x"], ["bx"]),
        (r"\{a,b\}/l\?b/[]]", ["{a,b}/l?b/]"], ["a/lib/]"]),
        ("./a//b", ["a/b"], ["a"]),
        ("*a" * 50 + "b", [], ["a" * 250]),
    ],
)
def test_patterns(pattern, yes, no):
    assert [path for path in yes + no if matches(pattern, path)] == yes


@pytest.mark.parametrize("pattern", ["", "[a", "{a", "a}", "a\\", "[z-a]", "../a", "{a,b}" * 30, "a" * 5000])
def test_malformed_and_explosive_patterns_are_refused(pattern):
    with pytest.raises(TreeholdError, match="glob"):
        Globs([pattern])
