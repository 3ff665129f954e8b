"""Every mutation works on the directories of a container's image. The fault sweeps are in tests/faults."""

import contextlib
import errno
import os
import random
import shutil

import pytest

from treehold import (
    ConflictError,
    Edit,
    LocalFileSystem,
    NotPermittedError,
    Reason,
    TreeholdError,
    UnavailableError,
    Workspace,
    stores,
)

from support.containers import bind_mounted, in_image
from support.filesystems import Watched, once
from support.processes import NOBODY, die, was_killed
from support.trees import DIRECTORY, Link, contents, make, random_tree, reasons, sh, snapshot

IMAGE = {
    ".gitignore": b"build/\n*.bin\n",
    "a": b"one\n",
    "pkg/a": b"two\n",
    "pkg/link": Link("a"),
    "pkg/x.bin": b"\0x",
    "pkg/build/deep/out": b"\0out",
    "pkg/empty": (DIRECTORY, 0o750),
    "pkg/shut/a": b"three\n",
    "pkg/shut": (DIRECTORY, 0o555),
    "old/a": b"four\n",
}
PATCH = """\
diff --git a/old/a b/old/a
deleted file mode 100644
--- a/old/a
+++ /dev/null
@@ -1 +0,0 @@
-four
diff --git a/old b/old
new file mode 100644
--- /dev/null
+++ b/old
@@ -0,0 +1 @@
+a file now
"""


def commit_draft(ws):
    draft = ws.begin()
    draft.move("pkg", "lib")
    draft.remove("old", recursive=True)
    draft.commit()


MUTATIONS = {
    "remove": lambda ws: ws.remove("pkg", recursive=True),
    "remove an empty directory": lambda ws: ws.remove("pkg/empty"),
    "move": lambda ws: ws.move("pkg", "new/lib"),
    "move an ignored directory": lambda ws: ws.move("pkg/build", "build"),
    "move out of a removed directory": lambda ws: ws.apply(
        [Edit.move("pkg/shut", "shut"), Edit.remove("pkg", recursive=True)]
    ),
    "a file for a directory": lambda ws: ws.apply(
        [Edit.remove("pkg", recursive=True), Edit.move("a", "pkg")]
    ),
    "a directory for a file": lambda ws: ws.apply([Edit.remove("a"), Edit.move("pkg", "a")]),
    "patch": lambda ws: ws.patch(PATCH),
    "commit": commit_draft,
}


@pytest.fixture(params=[None, "size=4m"], ids=["one-filesystem", "two-filesystems"])
def upper_tmpfs(request):
    return request.param


@pytest.fixture
def image(root):
    make(root, IMAGE)
    with in_image(root):
        yield root


def test_the_overlay_of_these_tests_refuses_to_rename_a_directory(image):
    with pytest.raises(OSError, match=os.strerror(errno.EXDEV)):
        os.rename(image / "pkg", image / "lib")


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_mutation_and_its_undo_and_redo_do_what_they_do_on_a_plain_disk(
    root, tmp_path, upper_tmpfs, mutation
):
    def states(directory):
        with Workspace.open(directory) as ws:
            ws.checkpoint()
            for action in (MUTATIONS[mutation], Workspace.undo, Workspace.redo):
                action(ws)
                ws.checkpoint()
                yield snapshot(directory)
            assert ws.recoveries == ()

    make(tmp_path / "plain", IMAGE)
    make(root, IMAGE)
    with in_image(root, upper_tmpfs=upper_tmpfs):
        assert list(states(root)) == list(states(tmp_path / "plain"))


@pytest.mark.parametrize("take_back", [Workspace.undo, lambda ws: ws.restore("c1")], ids=["undo", "restore"])
def test_directories_that_a_step_made_while_the_image_was_built_can_be_taken_back(root, take_back):
    make(root, {"kind": b"one", "pkg/a": b"two"})
    before = snapshot(root)
    with Workspace.open(root) as ws:
        ws.checkpoint()
        with ws.record():
            sh(root, "rm kind; mkdir -p kind/deep; echo new > kind/deep/a; mv pkg lib")
    with in_image(root), Workspace.open(root) as ws:
        ws.accept_root()
        take_back(ws)
        assert snapshot(root) == before


def test_a_command_that_moves_a_directory_by_copying_can_be_undone(root):
    make(root, {".gitignore": b"*.bin\n", "pkg/a": b"one", "pkg/x.bin": b"\0x"})
    before = snapshot(root)
    with in_image(root), Workspace.open(root) as ws:
        with ws.record(protect=True):
            sh(root, "mv pkg lib")
        ws.undo()
        assert snapshot(root) == before


@pytest.mark.parametrize("seed", range(12))
def test_any_tree_can_be_restored_over_any_image(root, seed):
    rng = random.Random(seed)
    make(root, random_tree(rng))
    wanted = snapshot(root)
    with Workspace.open(root) as ws:
        ws.checkpoint()
    sh(root, "rm -rf ./*")
    make(root, random_tree(rng))
    with in_image(root), Workspace.open(root) as ws:
        ws.accept_root()
        ws.restore("c1")
        assert snapshot(root) == wanted


def test_a_moved_directory_keeps_its_owner_its_attributes_and_what_cannot_be_saved(root):
    make(root, {"pkg/deep/large": b"x" * 100, "pkg/.git/HEAD": b"head", "pkg/deep": (DIRECTORY, 0o2750)})
    os.mkfifo(root / "pkg/fifo")
    before = snapshot(root / "pkg")
    with in_image(root), Workspace.open(root, max_file_size=10) as ws:
        os.chown(root / "pkg/deep", NOBODY, NOBODY)
        os.setxattr(root / "pkg/deep", "user.note", b"kept")
        modified = (root / "pkg/deep/large").stat().st_mtime_ns
        ws.move("pkg", "lib")
        assert snapshot(root / "lib") == before
        assert (root / "lib/deep").stat().st_uid == NOBODY
        assert os.getxattr(root / "lib/deep", "user.note") == b"kept"
        assert (root / "lib/deep/large").stat().st_mtime_ns == modified


def test_many_hard_linked_files_can_swap_names_though_each_gets_a_new_inode(root):
    names = [f"f{number}" for number in range(24)]
    make(root, {name: name.encode() for name in names})
    for name in names:
        os.link(root / name, root / f"{name}.twin")
    with in_image(root), Workspace.open(root) as ws:
        ws.apply(map(Edit.move, [*names, "spare"], ["spare", *names]))
        assert [(root / name).read_text() for name in names] == [*names[1:], names[0]]
        assert [(root / f"{name}.twin").read_text() for name in names] == names


def test_copying_up_is_no_change_and_hides_none(root, upper_tmpfs):
    make(root, {"d/same": b"1", "d/edited": b"1"})
    os.link(root / "d/edited", root / "d/twin")
    with in_image(root, upper_tmpfs=upper_tmpfs), Workspace(Watched(root, settled=True)) as ws:
        ws.checkpoint()
        sh(root, ": >> d/same; printf 2 > d/edited; touch -r d/twin d/edited")
        assert ws.diff("c1").paths == ["d/edited"]


@pytest.mark.parametrize("mutation", ["remove", "move"])
@pytest.mark.parametrize("outsider", ["echo mine > pkg/new", "echo mine > pkg/a", "echo mine >> pkg/x.bin"])
def test_what_another_program_writes_in_a_half_moved_directory_is_kept(image, mutation, outsider):
    hook = once(lambda name, path, *_: (name, path) == ("rename", "pkg/link"), lambda: sh(image, outsider))
    with Workspace(Watched(image, hook)) as ws:
        with contextlib.suppress(ConflictError):
            MUTATIONS[mutation](ws)
        assert not (image / "pkg").exists()
        ws.undo()
    assert contents(image)[outsider.split()[-1]].endswith(b"mine\n")
    assert not [path for path in snapshot(image) if "treehold" in path]


def test_a_file_that_is_open_for_writing_is_not_removed_with_its_directory(image):
    before = snapshot(image)
    with open(image / "pkg/a", "ab"), Workspace.open(image) as ws, pytest.raises(ConflictError):
        ws.remove("pkg", recursive=True)
    assert snapshot(image) == before


def test_ignored_data_that_a_protected_step_moves_is_not_taken_for_lost(root):
    make(
        root,
        {".gitignore": b"uploads/\nnode_modules/\n", "pkg/uploads/a": b"\0a", "pkg/node_modules/m/a": b"m"},
    )
    before = snapshot(root)
    with in_image(root), Workspace.open(root) as ws:
        with ws.record(protect=True):
            ws.move("pkg", "lib")
        assert Reason.UNRECOVERABLE not in reasons(ws.undo().skipped).values()
        assert snapshot(root) == before


def test_a_move_is_rolled_back_after_a_crash_though_its_source_was_made_again(image):
    before = contents(image)
    hook = once(lambda name, *_: name == "exchange", die)
    edits = [Edit.move("pkg", "lib"), Edit.write_text("old/a", "new")]
    assert was_killed(lambda: Workspace(Watched(image, hook)).apply(edits))
    make(image, {"pkg/mine": b"mine"})
    with Workspace.open(image) as ws:
        ws.checkpoint()
    assert contents(image) == before | {"pkg/mine": b"mine"}


def test_a_directory_that_holds_a_mount_is_not_moved(image):
    before = snapshot(image)
    with bind_mounted(image, "pkg/shut/a"), Workspace.open(image) as ws:
        with pytest.raises(NotPermittedError, match=r"pkg: .* holds shut/a, which is a mount point"):
            ws.move("pkg", "lib")
        assert snapshot(image) == before


def test_a_move_that_fills_the_upper_layer_changes_nothing(root):
    make(root, {f"pkg/{name}": bytes(400_000) for name in "abc"})
    before = snapshot(root)
    with in_image(root, upper_tmpfs="size=1m"), Workspace.open(root) as ws:
        with pytest.raises(TreeholdError, match="no space"):
            ws.move("pkg", "lib")
        assert snapshot(root) == before


@pytest.fixture
def restart(root, upper_tmpfs):
    """Mount an image with a project in it, and return the function that mounts it afresh."""
    make(root, {"project/a": b"1", "other/a": b"2"})
    with in_image(root, upper_tmpfs=upper_tmpfs) as restart:
        if "#" not in LocalFileSystem(root).attach(None):
            pytest.skip("this kernel gives no file handles on overlayfs")
        yield restart


def test_a_root_stays_the_same_one_when_it_is_copied_up_and_mounted_again(root, restart):
    with Workspace.open(root / "project") as ws:
        ws.write_text("a", "new")
    restart()
    (root / "other").stat()  # With two filesystems, this takes the inode number that the project had.
    with Workspace.open(root / "project") as ws:
        ws.undo()
    assert (root / "project/a").read_bytes() == b"1"


@pytest.mark.usefixtures("restart")
def test_a_replaced_root_is_noticed_even_if_it_has_the_same_inode_number(root):
    make(root, {"made/a": b"1"})
    with Workspace.open(root / "made") as ws:
        ws.checkpoint()
    del ws
    shutil.rmtree(root / "made")
    (root / "made").mkdir()
    with pytest.raises(UnavailableError, match="replaced"), Workspace.open(root / "made") as ws:
        ws.checkpoint()


def test_a_root_is_recognised_by_the_identity_that_the_first_release_gave_it(image):
    released = f"{image.stat().st_ino}:0"
    assert LocalFileSystem(image).attach(released) == released
    assert LocalFileSystem(image / "pkg").attach(released) != released


@pytest.fixture
def store_in_image(root, tmp_path):
    """A store with one step and one draft, in the lower layer of an overlay. Its value is the stores' directory."""
    with Workspace.open(root) as ws:
        ws.write_text("a", "1")
        ws.begin("idea").write_text("b", "2")
    with in_image(tmp_path / "data"):
        yield tmp_path / "data/stores"


def test_a_store_of_the_image_is_deleted(root, store_in_image):
    stores()[0].delete()
    assert os.listdir(store_in_image) == []
    assert contents(root) == {"a": b"1"}


def test_a_store_of_the_image_is_attached_to_its_moved_root(root, store_in_image, tmp_path):
    moved = root.rename(tmp_path / "moved")
    attached = stores()[0].attach(moved)
    assert os.listdir(store_in_image) == [attached.directory.name]
    assert attached.directory.stat().st_mode & 0o777 == 0o700
    with Workspace.open(moved) as ws:
        assert ws.verify().ok
        ws.undo()
        ws.resume("idea").commit()
    assert contents(moved) == {"b": b"2"}


def test_a_store_of_the_image_stays_whole_if_it_cannot_be_copied(root, store_in_image, tmp_path, monkeypatch):
    def run_out_of_room(source, target):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(shutil, "copy2", run_out_of_room)
    (store,) = stores()
    with pytest.raises(TreeholdError, match=os.strerror(errno.ENOSPC)):
        store.attach(root.rename(tmp_path / "moved"))
    assert os.listdir(store_in_image) == [store.directory.name]
    assert stores()[0].drafts == ("idea",)
