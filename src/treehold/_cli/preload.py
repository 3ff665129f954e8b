"""Importing at once what is otherwise imported on first use, for a process that may outlive its own installation.

A command can delete the virtual environment that treehold is in, and an upgrade can replace its files under a
watcher. A later import would then fail, or would mix two versions in one process.
"""

import contextlib
import importlib
import os
import sys

import treehold
from treehold._real_path import real_path

_LIBRARIES = ("chardet", "pyfastcdc", "rapidfuzz.distance", "regex", "stringzilla", "zstandard")
_LEFT_OUT = (
    "treehold.__main__",
    "treehold._cli.commands.",
    "treehold._index.build",
    "treehold._remote.files.object_store",
    "treehold._ui",
    "treehold.integrations",
    "treehold.testing",
    "treehold.tools",
)
"""The prefixes of the modules that are imported at the start by whatever needs them, or only in a worker."""


def is_installed_in(root: str) -> bool:
    """Return whether treehold's source, or the environment that has its dependencies, is beneath a real path."""
    places = (os.path.dirname(treehold.__path__[0]), sys.prefix)
    return any(os.path.commonpath([root, real_path(place)]) == root for place in places)


def preload(*, draws_progress: bool = False) -> None:
    """Import treehold's modules, and the libraries that they import on first use."""
    for name in (*_own_modules(), *_LIBRARIES, *(["rich.progress"] if draws_progress else [])):
        with contextlib.suppress(ImportError):  # It needs an extra, or another platform.
            importlib.import_module(name)


def _own_modules() -> list[str]:
    package = treehold.__path__[0]
    modules = [
        os.path.join("treehold" + directory.removeprefix(package), name.removesuffix(".py")).replace("/", ".")
        for directory, _, names in os.walk(package)
        for name in names
        if name.endswith(".py") and name != "__init__.py"
    ]
    return sorted(name for name in modules if not name.startswith(_LEFT_OUT))
