"""Finding ancestors in objects that real git has written."""

import pytest

from treehold import LocalFileSystem
from treehold._git.commits import is_ancestor
from treehold._git.repository import Repository

from support.trees import git

MESSAGE = "".join(f"A line that all the commits share, so that git stores deltas: {n}\n" for n in range(40))
PARENTS = [(), (0,), (1,), (1,), (2, 3), (0,), (4,), (), (6, 7)]
ANCESTORS = [set(), {0}, {0, 1}, {0, 1}, {0, 1, 2, 3}, {0}, {0, 1, 2, 3, 4}, set(), {0, 1, 2, 3, 4, 6, 7}]


def make_history(root, *flags):
    git(root, "init", *flags)
    tree = git(root, "write-tree").decode().strip()
    commits = []
    for number, parents in enumerate(PARENTS):
        options = [word for parent in parents for word in ("-p", commits[parent])]
        message = f"{number}\n\nparent {commits[-1] if commits else ''}\n{MESSAGE}"
        commits.append(git(root, "commit-tree", tree, *options, "-m", message).decode().strip())
        git(root, "branch", f"b{number}", commits[-1])
    return commits


def ancestors(root, commits):
    repository = Repository(LocalFileSystem(root), ".")
    return [
        {n for n, other in enumerate(commits) if other != commit and is_ancestor(repository, other, commit)}
        for commit in commits
    ]


@pytest.mark.parametrize("flags", [(), ("--object-format=sha256",)])
def test_ancestors_are_found_in_loose_objects_and_in_packs(root, flags):
    commits = make_history(root, *flags)
    assert ancestors(root, commits) == ANCESTORS
    for by_offset in ("true", "false"):
        git(root, "-c", f"repack.useDeltaBaseOffset={by_offset}", "repack", "-adf")
        (index,) = (root / ".git/objects/pack").glob("*.idx")
        assert b"chain length = 1" in git(root, "verify-pack", "-v", index)
        assert ancestors(root, commits) == ANCESTORS
    # This gives eight-byte offsets to all but the first object, as in a pack of over 2 GiB.
    index.unlink()
    git(root, "index-pack", "--index-version=2,12", index.with_suffix(".pack"))
    assert ancestors(root, commits) == ANCESTORS


def test_ancestors_are_found_in_borrowed_objects(root, tmp_path):
    commits = make_history(root)
    git(tmp_path, "clone", "--shared", root, "clone")
    assert ancestors(tmp_path / "clone", commits) == ANCESTORS


@pytest.mark.parametrize("suffix", [".idx", ".pack"])
def test_a_damaged_pack_raises_nothing(root, suffix):
    commits = make_history(root)
    git(root, "repack", "-ad")
    (file,) = (root / ".git/objects/pack").glob(f"*{suffix}")
    whole = file.read_bytes()
    file.chmod(0o644)
    repository = Repository(LocalFileSystem(root), ".")
    for position in range(0, len(whole), 17):
        for damaged in (whole[:position], whole[:position] + b"\xff" * 9 + whole[position + 9 :]):
            file.write_bytes(damaged)
            assert not is_ancestor(repository, commits[5], commits[8])
