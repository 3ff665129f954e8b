"""The worker processes that prefilter files for a search, and how long they are kept."""

import os
import subprocess
import sys
import warnings

import pytest

import treehold._search.prefilter
import treehold._search.prefilter_worker
import treehold._search.scan
import treehold._search.spare_workers
from treehold import Workspace
from treehold._search.spare_workers import spare_workers

from support.processes import start, wait, wait_until
from support.searching import VARIED_FILES, set_files_before_workers
from support.trees import make

FILES = {f"d{n % 5}/f{n:03}": b"TOKEN\n" if n % 10 == 0 else b"other\n" for n in range(200)}
MATCHING = sorted(path for path, data in FILES.items() if data == b"TOKEN\n")


@pytest.fixture
def started(monkeypatch):
    """The workers that searches have started. Each search leaves all but its first files to them."""
    workers = []
    start_worker = treehold._search.prefilter.start_worker

    def start_and_note(*arguments, **options):
        workers.append(start_worker(*arguments, **options))
        return workers[-1]

    spare_workers.stop()
    set_files_before_workers(monkeypatch, 0)
    monkeypatch.setattr(treehold._search.prefilter, "start_worker", start_and_note)
    monkeypatch.setattr(treehold._search.prefilter, "usable_cores", lambda: 2)
    return workers


def found(ws, pattern="TOKEN", **options):
    return list(ws.search(pattern, output="files", **options))


def running(workers):
    return [worker for worker in workers if worker.poll() is None]


@pytest.mark.parametrize("executable", [sys.executable, "/bin/false", "/missing"])
def test_the_workers_miss_nothing(ws, root, monkeypatch, executable):
    filler = b"." * (treehold._search.prefilter_worker._BUFFER_SIZE - 3)
    files = VARIED_FILES | {"edge": filler + b"TOKEN", "late": filler * 2 + b"\0"}
    make(root, {f"z/{path}": data for path, data in files.items()} | {"a": b""})

    def search():
        return (
            ws.search("TOKEN"),
            ws.search("caf\xe9"),
            ws.search("token", ignore_case=True, max_file_size=5000),
        )

    spare_workers.stop()
    alone = search()
    set_files_before_workers(monkeypatch, 0)
    monkeypatch.setattr("sys.executable", executable)
    assert search() == alone


def test_a_project_of_ordinary_size_starts_no_worker(ws, root, monkeypatch):
    make(root, {f"d{n % 40}/f{n}": b"other\n" for n in range(1000)})
    spare_workers.stop()
    monkeypatch.setattr(subprocess, "Popen", None)
    assert found(ws) == []


def test_later_searches_of_any_workspace_use_the_same_workers(ws, root, tmp_path, started, monkeypatch):
    make(root, FILES)
    make(tmp_path / "other", dict.fromkeys(FILES, b"other\n") | {"d4/f199": b"TOKEN\n"})
    monkeypatch.setattr(treehold._search.scan.Scanner, "_read_text", None)  # The workers must answer for all.
    with Workspace.open(tmp_path / "other") as other:
        assert found(ws) == MATCHING
        assert found(other) == ["d4/f199"]
        assert len(found(ws, "other", limit=None)) == len(FILES) - len(MATCHING)
        assert len(started) == len(running(started)) == 2
    assert not running(started)


def test_spare_workers_end_when_they_have_been_idle(ws, root, started, monkeypatch):
    make(root, FILES)
    monkeypatch.setattr(treehold._search.spare_workers, "IDLE_SECONDS", 0.01)
    assert found(ws) == MATCHING
    assert started
    wait_until(lambda: not running(started))


def test_a_search_that_ends_early_leaves_no_reply_for_the_next(ws, root, started):
    make(root, FILES)
    assert len(found(ws, "other", limit=50)) == 50
    assert found(ws) == MATCHING


def test_a_spare_worker_that_has_died_is_replaced(ws, root, started):
    make(root, FILES)
    found(ws)
    started[0].kill()
    started[0].wait()
    assert found(ws) == MATCHING
    assert running(started) == started[2:] != []


def test_workers_do_not_search_another_directory_at_the_roots_path(ws, root, tmp_path, started, monkeypatch):
    make(root, FILES)
    make(tmp_path / "other", dict.fromkeys(FILES, b"other\n"))
    submit = treehold._search.prefilter.PrefilterPool.submit

    def replace_root_and_submit(pool, batch):
        if (tmp_path / "other").exists():
            root.rename(tmp_path / "moved")
            (tmp_path / "other").rename(root)
        submit(pool, batch)

    monkeypatch.setattr(treehold._search.prefilter.PrefilterPool, "submit", replace_root_and_submit)
    assert found(ws) == MATCHING


def test_a_forked_child_leaves_its_parents_workers_alone(ws, root, tmp_path, started):
    make(root, FILES)
    found(ws)

    def search_in_child():
        with Workspace.open(root, store=tmp_path / "child") as own:
            assert found(own) == MATCHING
            assert len(started) == 4

    assert wait(start(search_in_child)) == 0
    assert found(ws) == MATCHING
    assert len(started) == len(running(started)) == 2


def test_a_fork_gives_no_warning_about_spare_workers(ws, root, started):
    make(root, FILES)
    found(ws)
    assert spare_workers
    started.clear()

    def check_warnings():
        assert shown == []

    shown = []
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda message, *_: shown.append(message)
        assert wait(start(check_warnings)) == 0


def test_spare_workers_are_not_used_by_a_process_that_has_become_another_user(ws, root, started, monkeypatch):
    make(root, FILES)
    found(ws)
    other_user = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other_user)
    assert spare_workers.take() == []
    assert not running(started)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what a process has open")
def test_a_spare_worker_holds_nothing_of_the_project_open(ws, root, started, monkeypatch):
    make(root, FILES)
    monkeypatch.chdir(root)
    found(ws)
    assert started
    for worker in started:
        links = [f"/proc/{worker.pid}/cwd", *(entry.path for entry in os.scandir(f"/proc/{worker.pid}/fd"))]
        assert not [link for link in links if os.readlink(link).startswith(str(root))]
