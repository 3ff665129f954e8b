"""A root has one store, in whatever case its path is typed. These run on exFAT, which ignores case as a Mac does."""

import os
import unicodedata

import pytest

from treehold import InvalidArgumentError, Workspace, store_for, stores
from treehold._real_path import real_path
from treehold._store.location import default_store

from support.filesystems import formatted
from support.processes import cli
from support.trees import contents, make


@pytest.fixture
def disk(tmp_path):
    with formatted(tmp_path / "exfat", "mkfs.exfat", "exfat-fuse") as disk:
        make(disk, {"Work/Proj/a": b"1", "Été/b": b"2"})
        yield disk


def test_the_real_path_has_the_case_that_the_disk_lists(disk, tmp_path):
    (tmp_path / "link").symlink_to(disk / "WORK")
    assert real_path(tmp_path / "link/proj") == str(disk / "Work/Proj")
    assert real_path(disk / "éTÉ") == str(disk / "Été")
    assert real_path(disk / "work/Missing/x") == str(disk / "Work/Missing/x")


def test_names_that_a_disk_tells_apart_stay_apart(root):
    names = ["Proj", "pROJ", "é", unicodedata.normalize("NFD", "é")]
    make(root, {f"{name}/a": b"" for name in names})
    if len(os.listdir(root)) < len(names):
        pytest.skip("this disk does not tell them apart")
    assert [real_path(root / name) for name in names] == [str(root / name) for name in names]
    assert len({store_for(root / name) for name in names}) == len(names)


def test_a_step_is_undone_under_another_spelling(disk):
    cli(disk, "-C", "work/proj", "run", "rm", "a")
    cli(disk, "-C", "WORK/PROJ", "undo")
    assert contents(disk / "Work/Proj") == {"a": b"1"}
    assert [store.root for store in stores()] == [disk / "Work/Proj"]


def test_a_host_path_may_have_any_spelling(disk):
    with Workspace.open(disk / "work/proj") as ws:
        for spelling in ("Work/Proj", "work/proj", "WORK/PROJ"):
            assert ws.read_bytes(disk / spelling / "a") == b"1"


def test_one_directory_cannot_be_mounted_under_two_spellings(disk):
    with pytest.raises(InvalidArgumentError, match="two points"):
        Workspace.open({"a": disk / "Work", "b": disk / "work"})


def test_a_store_cannot_be_its_root_under_another_spelling(disk):
    with pytest.raises(InvalidArgumentError, match="of its own"):
        Workspace.open(disk / "Work", store=disk / "work")


def test_the_home_directory_needs_force_under_any_spelling(disk, monkeypatch):
    monkeypatch.setenv("HOME", str(disk / "Work"))
    assert b"home directory" in cli(disk, "-C", "work", "checkpoint", status=1).stderr


def make_released_store(root, label):
    """Make a store where release 0.1 put it, which is by the path as it was typed."""
    with Workspace.open(root, store=default_store(str(root))) as ws:
        ws.checkpoint(label)


def labels(root):
    with Workspace.open(root) as ws:
        return [checkpoint.label for checkpoint in ws.checkpoints()]


@pytest.mark.parametrize("spelling", ["work/proj", "Work/Proj", "WORK/PROJ"])
def test_a_released_store_is_found_under_every_spelling(disk, spelling):
    make(disk, {"Other/proj/c": b"3"})
    make_released_store(disk / "Other/proj", "another project's")
    make_released_store(disk / "work/proj", "released")
    assert labels(disk / spelling) == ["released"]
    assert len(stores()) == 2


def test_each_of_two_released_stores_is_found_by_its_own_spelling(disk):
    for spelling in ("work/proj", "Work/Proj"):
        make_released_store(disk / spelling, spelling.replace("/", "-"))
    assert labels(disk / "work/proj") == ["work-proj"]
    assert labels(disk / "Work/Proj") == ["Work-Proj"]


def test_the_store_of_several_mounts_is_found_under_another_spelling(disk):
    with Workspace.open({"m": disk / "work/proj", "n": disk / "été"}) as ws:
        ws.checkpoint("first")
    assert labels({"m": disk / "WORK/PROJ", "n": disk / "Été"}) == ["first"]


def test_a_released_store_of_several_mounts_is_found_as_it_was_typed(disk):
    mounts = {"m": str(disk / "work/proj"), "n": str(disk / "été")}
    with Workspace.open(mounts, store=default_store(mounts["m"], repr((["m", "n"], mounts)))) as ws:
        ws.checkpoint("released")
    assert labels(mounts) == ["released"]
