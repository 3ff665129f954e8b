"""Reading the index and the refs of repositories that real git has made."""

import pytest

from treehold import LocalFileSystem
from treehold._git.repository import Repository

from support.trees import commit_all, git, make

FILES = {".gitignore": b"*.bin\nout/\n", "a.bin": b"\0", "out/deep/kept.o": b"\0", "out/deep/kept.p": b"\0"}


def init(root, *flags):
    """Make a repository, or skip the test if the installed git does not know these flags."""
    if git(root, "init", *flags, check=False).returncode:
        pytest.skip(f"this git lacks {flags}")


@pytest.mark.parametrize(
    ("flags", "update"),
    [
        ((), ["--index-version", "2"]),
        ((), ["--skip-worktree", "a.bin"]),
        ((), ["--index-version", "4"]),
        ((), ["--split-index"]),
        (("--object-format=sha256",), ["--index-version", "4"]),
    ],
)
def test_force_added_files_are_covered(root, ws, flags, update):
    init(root, *flags)
    make(root, FILES | {"b.bin": b"\0", "out/other.o": b"\0", "out/skipped/x": b""})
    assert len(ws.checkpoint().omitted) == 3
    git(root, "add", "-f", *FILES)
    git(root, "update-index", *update)
    checkpoint = ws.checkpoint()
    assert [omitted.path for omitted in checkpoint.omitted] == ["b.bin", "out/other.o", "out/skipped"]
    assert {path: ws.read_bytes(path, at=checkpoint) for path in FILES} == FILES


@pytest.mark.parametrize("flags", [(), ("--ref-format=reftable",), ("--object-format=sha256",)])
def test_head_is_what_git_says(root, flags):
    def head():
        return tuple(Repository(LocalFileSystem(root), ".").head())

    init(root, *flags)
    assert head() == ("main", "")
    commit_all(root)
    commit = git(root, "rev-parse", "HEAD").decode().strip()
    assert head() == ("main", commit)
    # This many refs take up several blocks of a reftable.
    many_branches = "".join(f"create refs/heads/b{n} {commit}\n" for n in range(400))
    git(root, "update-ref", "--stdin", input=many_branches.encode())
    git(root, "pack-refs", "--all")
    assert head() == ("main", commit)
    git(root, "checkout", "--detach")
    assert head() == ("", commit)


def test_a_linked_worktree_has_its_own_head_and_index(root, tmp_path):
    make(root, FILES)
    git(root, "init")
    git(root, "add", "-f", "a.bin")
    commit_all(root)
    git(root, "worktree", "add", "-b", "side", tmp_path / "linked")
    repository = Repository(LocalFileSystem(tmp_path / "linked"), ".")
    assert repository.head() == ("side", git(root, "rev-parse", "HEAD").decode().strip())
    assert repository.tracks("a.bin")
    assert not repository.tracks("a")


def test_a_damaged_index_does_not_fail_a_checkpoint(root, ws):
    make(root, FILES)
    commit_all(root)
    whole = (root / ".git/index").read_bytes()
    for size in range(0, len(whole), 13):
        (root / ".git/index").write_bytes(whole[:size])
        assert ws.read_bytes(".gitignore", at=ws.checkpoint()) == FILES[".gitignore"]
