"""Recognising the ignored paths that a tool can make again, such as `node_modules`."""

import os
from collections.abc import Sequence

from treehold._disk.ignore_rules import try_stat
from treehold._fs.protocol import FileSystem, Stat
from treehold._paths.ignore_patterns import ignore_rules
from treehold._paths.names import ROOT, join, parent

MARKER_NAMES = ("pyvenv.cfg", "CACHEDIR.TAG")
"""A directory that holds one of these is a virtual environment or a cache."""

_ANYWHERE = b"""
node_modules/ bower_components/ .pnpm-store/ .next/ .nuxt/ .svelte-kit/ .turbo/ .parcel-cache/ .angular/
__pycache__/ .mypy_cache/ .pytest_cache/ .ruff_cache/ .tox/ .nox/ .pixi/ *.egg-info/ *.pyc
.gradle/ .dart_tool/ .zig-cache/ .stack-work/ dist-newstyle/ DerivedData/ cmake-build-*/
"""
_AT_THE_TOP = b"""
build/ dist/ target/ obj/ _build/ .build/ zig-out/ Pods/ coverage/ htmlcov/ *.o *.ko *.class
"""
"""These count only where an ignore rule names them. Inside a dataset, `target/` or `build/` may well be data."""

_INSTALL_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
"""npm, pnpm and yarn rewrite one of these in `node_modules` at each install."""


class Rebuildable:
    """Tells rebuildable paths from data, without listing any directory."""

    def __init__(self, filesystem: FileSystem, patterns: Sequence[str]) -> None:
        """Take the `rebuildable` option, whose patterns overrule the built-in ones and the markers."""
        self._filesystem = filesystem
        self._given = ignore_rules(os.fsencode("\n".join(patterns)))
        self._anywhere = ignore_rules(b"\n".join(_ANYWHERE.split()))
        self._at_the_top = ignore_rules(b"\n".join(_AT_THE_TOP.split()))
        self._is_marked: dict[str, bool] = {}

    def matches(self, path: str, *, is_directory: bool, is_top: bool) -> bool:
        """Return whether an omitted path is rebuildable. It `is_top` if its parent directory is covered."""
        given = self._given.match(path, is_directory)
        if given is not None:
            return given
        if self._anywhere.match(path, is_directory):
            return True
        if is_top:
            # A virtual environment ignores its own content, so a snapshot omits its children, not itself.
            directory = parent(path)
            if self._at_the_top.match(path, is_directory) or (
                directory != ROOT and self._has_marker(directory)
            ):
                return True
        return is_directory and self._has_marker(path)

    def last_change_ns(self, directory: str, stat: Stat) -> int:
        """Return the time of the latest change to a directory that can be seen without entering it."""
        latest = stat.mtime_ns
        if directory.endswith("node_modules"):
            for name in _INSTALL_RECORDS:
                record = try_stat(self._filesystem, join(directory, name))
                if record is not None:
                    latest = max(latest, record.mtime_ns)
        return latest

    def _has_marker(self, directory: str) -> bool:
        if directory not in self._is_marked:
            markers = (try_stat(self._filesystem, join(directory, name)) for name in MARKER_NAMES)
            self._is_marked[directory] = any(marker is not None for marker in markers)
        return self._is_marked[directory]
