"""Locks between processes."""

import os
import signal
import sys

import pytest

from treehold import UnavailableError, Workspace
from treehold._posix import locks

from support.processes import start, wait


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says which process has a lock")
def test_a_suspended_process_with_the_lock_is_named_and_not_waited_for(root, monkeypatch):
    monkeypatch.setattr(locks, "_SUSPENSION_CHECK_SECONDS", 0.01)

    def suspend_with_the_lock():
        with Workspace.open(root) as ws, ws._context.store.write_lock():
            os.kill(os.getpid(), signal.SIGSTOP)

    pid = start(suspend_with_the_lock)
    os.waitpid(pid, os.WUNTRACED)
    with Workspace.open(root) as ws:
        try:
            with pytest.raises(UnavailableError, match=f"process {pid} has been suspended"):
                ws.write_text("a", "1")
        finally:
            os.kill(pid, signal.SIGCONT)
        assert wait(pid) == 0
        assert ws.write_text("a", "1").paths == ["a"]
