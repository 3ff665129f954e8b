"""The mounts that a container has, made for real in scratch directories. A test that cannot mount is skipped."""

import contextlib
import itertools
import os
import subprocess
import sys

import pytest

from support.filesystems import mounted


def _mount(what, *arguments):
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip(f"it takes root on Linux to mount {what}")
    try:
        open("/proc/self/mountinfo").close()
    except OSError:
        pytest.skip(f"without /proc, treehold cannot find {what}")
    done = subprocess.run(["mount", *arguments], capture_output=True, text=True)
    if done.returncode != 0:
        pytest.skip(f"cannot mount {what} here: {done.stderr.strip()}")


def _unmount(path):
    subprocess.run(["umount", "--lazy", path], check=True)


def _new_sibling(path, stem):
    for number in itertools.count():
        sibling = path.with_name(f"{stem}-{number}")
        if not os.path.lexists(sibling):
            sibling.mkdir()
            return sibling


@contextlib.contextmanager
def in_image(root, *, upper_tmpfs=None):
    """Make all that is in `root` the lower layer of an overlay without `redirect_dir`, at the same path.

    Args:
        root: The directory.
        upper_tmpfs: Mount options for a tmpfs to hold the upper layer. With the layers on two filesystems,
            directories get other inode numbers each time that the overlay is mounted.

    Yields:
        A function that mounts the overlay afresh, as restarting a container does.
    """
    layers = _new_sibling(root, "layers")
    with contextlib.ExitStack() as cleanup:
        writable = layers
        if upper_tmpfs is not None:
            writable = cleanup.enter_context(mounted(layers / "writable", "tmpfs", upper_tmpfs))
        lower = root.rename(layers / "lower")
        upper = writable / "upper"
        work = writable / "work"
        for directory in (root, upper, work):
            directory.mkdir()
        os.chown(upper, lower.stat().st_uid, lower.stat().st_gid)
        options = f"lowerdir={lower},upperdir={upper},workdir={work},redirect_dir=off,index=off,xino=off"

        def start():
            _mount("an overlay", "-t", "overlay", "-o", options, "overlay", root)

        def restart():
            _unmount(root)
            start()

        start()
        cleanup.callback(_unmount, root)
        yield restart


@contextlib.contextmanager
def bind_mounted(root, *paths, options="bind"):
    """Move files or directories out of `root`, and mount them back in. Yield the directory that has them now."""
    host = _new_sibling(root, "host")
    with contextlib.ExitStack() as cleanup:
        for path in paths:
            original = host / path
            original.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run(["cp", "-a", root / path, original], check=True)
            _mount("a bind mount", "-o", options, original, root / path)
            cleanup.callback(_unmount, root / path)
        yield host
