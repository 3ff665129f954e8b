"""Normalizing the paths that callers give."""

from pathlib import Path

import pytest

from treehold import TreeholdError
from treehold._paths.layout import Layout
from treehold._paths.names import enclosing

normalize = Layout(hosts={"/work/project": "."}).normalize


@pytest.mark.parametrize(
    ("spelled", "normal"),
    [
        ("/src//a.py/", "src/a.py"),
        ("./src/x/../a.py", "src/a.py"),
        ("/", "."),
        ("a/..", "."),
        ("/work/project2/a", "work/project2/a"),
        ("back\\slash", "back\\slash"),
        ("\udcc3\udca9", "é"),
        (Path("/work/project/src/a.py"), "src/a.py"),
        (Path("/work/project"), "."),
        (Path("src/a.py"), "src/a.py"),
    ],
)
def test_spellings_are_normalised(spelled, normal):
    assert normalize(spelled) == normal


@pytest.mark.parametrize(
    "spelled", ["..", "a/../../b", "/../a", "", "a\0b", "\ud800", Path("/work/project2/a")]
)
def test_bad_paths_are_refused(spelled):
    with pytest.raises(TreeholdError) as caught:
        normalize(spelled)
    assert caught.value.code == "invalid_path"


def test_a_string_that_starts_with_the_host_root_is_ambiguous():
    with pytest.raises(TreeholdError, match=r"'src/a\.py'"):
        normalize("/work/project/src/a.py")


@pytest.mark.parametrize("depth", [3, 300])
def test_the_innermost_directory_encloses_a_path_however_deep(depth):
    path = "ab/" * depth + "file"
    assert enclosing(path, {".", "ab", "ab/ab", "ab/ab/a"}) == "ab/ab"
    assert enclosing(path, {".", "a"}) == "."
    assert enclosing(path, {"ab", path}) == path
    assert enclosing(path, {"a", path + "/beneath"}) is None
