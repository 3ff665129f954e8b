"""Making trees, and describing them without any of treehold's code."""

import contextlib
import os
import re
import shutil
import sqlite3
import stat
import subprocess
from dataclasses import dataclass

import pytest

from treehold import store_for


@dataclass(frozen=True)
class Link:
    target: str


DIRECTORY = "directory"


def empty_repository(directory="."):
    """Return the files of the smallest repository that git recognises, for `make`."""
    dot_git = os.path.normpath(f"{directory}/.git")
    return {
        f"{dot_git}/HEAD": b"ref: refs/heads/main\n",
        f"{dot_git}/objects": DIRECTORY,
        f"{dot_git}/refs": DIRECTORY,
    }


def make(root, files):
    """Values are bytes, DIRECTORY or a Link, each perhaps in a pair with a mode."""
    for path, value in files.items():
        value = value[0] if isinstance(value, tuple) else value
        full = root / path
        full.parent.mkdir(parents=True, exist_ok=True)
        if value == DIRECTORY:
            full.mkdir(exist_ok=True)
        elif isinstance(value, Link):
            full.symlink_to(value.target)
        else:
            full.write_bytes(value)
    for path, value in sorted(files.items(), reverse=True):
        if isinstance(value, tuple):
            (root / path).chmod(value[1])


def snapshot(root):
    """Every path with its content and mode."""
    found, waiting = {}, [""]
    while waiting:
        directory = waiting.pop()
        for entry in os.scandir(os.path.join(root, directory)):
            path, mode = directory + entry.name, entry.stat(follow_symlinks=False).st_mode
            if stat.S_ISLNK(mode):
                found[path] = Link(os.readlink(entry))
            elif stat.S_ISDIR(mode):
                found[path] = DIRECTORY, stat.S_IMODE(mode)
                waiting.append(path + "/")
            elif stat.S_ISREG(mode):
                with open(entry, "rb") as file:
                    found[path] = file.read(), stat.S_IMODE(mode)
            else:
                found[path] = "special", stat.S_IMODE(mode)
    return found


def contents(root):
    """The regular files alone."""
    pairs = ((path, value[0]) for path, value in snapshot(root).items() if isinstance(value, tuple))
    return {path: data for path, data in pairs if isinstance(data, bytes)}


def clear(root):
    for entry in os.scandir(root):
        shutil.rmtree(entry) if entry.is_dir(follow_symlinks=False) else os.unlink(entry)


def random_tree(rng, names="abc", depth=3, prefix=""):
    """Few names and few contents, so that two such trees collide in every way."""
    files = {}
    for name in names:
        choice = rng.random()
        if choice < 0.35:
            files[prefix + name] = (
                rng.choice([b"", b"1\n", b"2\r\n", b"\0\xff"]),
                rng.choice([0o644, 0o755, 0o600]),
            )
        elif choice < 0.45:
            files[prefix + name] = Link(rng.choice(["t", "../t", "nowhere"]))
        elif choice < 0.8 and depth:
            files[prefix + name] = DIRECTORY, rng.choice([0o755, 0o700])
            files |= random_tree(rng, names, depth - 1, f"{prefix}{name}/")
    return files


def effects(changes):
    return {change.path: change.effect for change in changes}


def reasons(skipped):
    return {each.path: each.reason for each in skipped}


def sh(root, script):
    subprocess.run(["sh", "-ec", script], cwd=root, check=True)


def skip_unless_git(*version):
    """Skip a test that needs this version of git or a later one."""
    installed = re.search(rb"(\d+)\.(\d+)", git(".", "--version")).groups()
    if tuple(map(int, installed)) < version:
        pytest.skip(f"git is older than {'.'.join(map(str, version))}")


def git(root, *arguments, input=None, check=True):
    if shutil.which("git") is None:
        pytest.skip("git is not installed")
    identity = [
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "init.defaultBranch=main",
    ]
    done = subprocess.run(["git", *identity, *arguments], cwd=root, input=input, capture_output=True)
    assert not (check and done.returncode), done.stderr
    return done.stdout if check else done


def commit_all(root):
    if not (root / ".git").exists():
        git(root, "init")
    git(root, "add", "-A")
    git(root, "-c", "maintenance.auto=false", "-c", "gc.auto=0", "commit", "--allow-empty", "-m", "commit")


def sql(root, statement, *parameters):
    """Reach into a root's store, as damage would."""
    with contextlib.closing(sqlite3.connect(store_for(root) / "store.db")) as connection, connection:
        return connection.execute(statement, parameters).fetchall()
