"""Making programs in a checkout run its code, though their environment was installed for the parent's.

An editable install (`pip install -e`) leaves a *pointer file* in site-packages, which names the directory
that the source is in. Without help, tests that are run in a checkout would import the parent's source.
"""

import ast
import contextlib
import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping

from treehold._checkout.checkout import Checkout
from treehold._paths.names import collapse, enclosing, join

_SITE_PACKAGES_GLOBS = (
    "lib*/python*/site-packages",
    "lib/python*/dist-packages",
    "local/lib/python*/dist-packages",
)
_POINTER_FILE_GLOBS = ("*.pth", "*.egg-link", "*editable*.py")
_SCRIPT_AND_LINK_GLOBS = ("bin/*", "*", "@*/*", ".bin/*")
"""Where else an install names its source: an environment's scripts, and the links in `node_modules`."""
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_QUOTED_PATH = re.compile(r"""(?:'/(?:\\.|[^'\\\n])*'|"/(?:\\.|[^"\\\n])*")""")
"""An absolute path as a Python string literal."""
_MAX_POINTER_FILE_BYTES = 1 << 20
_MAX_SCRIPT_BYTES = 1 << 14


def command_environment(checkout: Checkout, given: Mapping[str, str], command: str | None) -> dict[str, str]:
    """Return the variables of `given`, changed so that a command uses the checkout's code.

    Directories of the parent on `PATH` and `PYTHONPATH` are replaced by the checkout's. The checkout's
    source directories go first on `PYTHONPATH`, where they win over an editable install.
    """
    variables = dict(given)
    for name in ("PATH", "PYTHONPATH"):
        if name in variables:
            directories = variables[name].split(os.pathsep)
            variables[name] = os.pathsep.join(
                _counterpart(checkout, directory) or directory for directory in directories
            )

    python_path = _source_directories(checkout, given, command)
    if python_path:
        if variables.get("PYTHONPATH"):
            python_path.append(variables["PYTHONPATH"])
        variables["PYTHONPATH"] = os.pathsep.join(python_path)
    return variables


def pointing_into_checkouts(checkout: Checkout) -> Iterator[str]:
    """Yield the workspace paths of the files in shared directories that name any checkout.

    Running `pip install -e .` in a checkout leaves such files, and the parent then imports a draft's code.
    """
    checkouts_prefix = _checkouts_prefix(checkout)
    for shared_path in checkout.row.shared:
        directory = checkout.parent.host_path(shared_path)
        if directory is None:
            continue
        files = set(_pointer_files([directory]))
        for pattern in _SCRIPT_AND_LINK_GLOBS:
            files.update(_glob(directory, pattern))
        for file in files:
            text = os.path.realpath(file) if os.path.islink(file) else _read_start(file, _MAX_SCRIPT_BYTES)
            if checkouts_prefix in text:
                yield join(shared_path, os.path.relpath(file, directory))


def _source_directories(checkout: Checkout, given: Mapping[str, str], command: str | None) -> list[str]:
    """Return the directories of the checkout that Python should import from, each once."""
    directories = []
    for source in _editable_sources(_install_prefixes(checkout, given, command)):
        if counterpart := _counterpart(checkout, source):
            directories.append(counterpart)

    is_python_project = any(os.path.exists(os.path.join(checkout.directory, name)) for name in _PROJECT_FILES)
    src_directory = os.path.join(checkout.directory, "src")
    if is_python_project and os.path.isdir(src_directory):
        directories.append(src_directory)
    return list(dict.fromkeys(directories))


def _install_prefixes(checkout: Checkout, given: Mapping[str, str], command: str | None) -> list[str]:
    """Return the directories that may hold the command's Python environment, each once."""
    prefixes = [checkout.parent.host_path(path) for path in checkout.row.shared]
    prefixes += [given.get("VIRTUAL_ENV"), given.get("CONDA_PREFIX")]
    for name in (command, "python", "python3"):
        program = shutil.which(name, path=given.get("PATH")) if name else None
        if program:
            bin_directory = os.path.dirname(os.path.abspath(program))
            prefixes.append(os.path.dirname(bin_directory))
    if "HOME" in given:
        prefixes.append(os.path.join(given["HOME"], ".local"))
    return list(dict.fromkeys(prefix for prefix in prefixes if prefix))


def _pointer_files(prefixes: Iterable[str]) -> Iterator[str]:
    """Yield the files of these environments that an editable install may have left."""
    for prefix in prefixes:
        for site_pattern in _SITE_PACKAGES_GLOBS:
            for site_packages in _glob(prefix, site_pattern):
                for file_pattern in _POINTER_FILE_GLOBS:
                    yield from _glob(site_packages, file_pattern)


def _editable_sources(prefixes: Iterable[str]) -> Iterator[str]:
    """Yield the directories that the editable installs of these environments import from."""
    for file in _pointer_files(prefixes):
        text = _read_start(file, _MAX_POINTER_FILE_BYTES)
        if file.endswith(".py"):
            yield from _sources_in_finder(text)
        else:
            yield from (line for line in text.splitlines() if line.startswith("/"))


def _sources_in_finder(code: str) -> Iterator[str]:
    """Yield the directories of the packages that an import finder names. Its code is read, never run."""
    for literal in _QUOTED_PATH.findall(code):
        with contextlib.suppress(ValueError, SyntaxError):
            package = ast.literal_eval(literal).removesuffix("/__init__.py")
            yield os.path.dirname(package)


def _counterpart(checkout: Checkout, directory: str) -> str | None:
    """Return this checkout's counterpart of a directory of the parent or of any checkout.

    There is none for a relative path, a directory elsewhere, a shared one, or one that the draft lacks.
    """
    if not directory.startswith("/"):
        return None
    path = _workspace_path(checkout, directory)
    if path is None or enclosing(path, checkout.row.shared):
        return None
    counterpart = os.path.normpath(os.path.join(checkout.directory, path))
    return counterpart if os.path.isdir(counterpart) else None


def _workspace_path(checkout: Checkout, host_path: str) -> str | None:
    """Return the workspace path for a host path in the parent or in any checkout, or None for any other."""
    checkouts_prefix = _checkouts_prefix(checkout)
    if host_path.startswith(checkouts_prefix):
        depth = len(checkout.row.path.split("/"))
        names = host_path.removeprefix(checkouts_prefix).split("/")[depth:]
        return collapse("/".join(names))
    path = checkout.parent.layout.from_host(os.path.normpath(host_path))
    return None if path is None else collapse(path)


def _checkouts_prefix(checkout: Checkout) -> str:
    """Return what the host path of everything in any of the workspace's checkouts starts with."""
    return os.path.dirname(checkout.slot) + os.sep


def _glob(directory: str, pattern: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(directory), pattern)))


def _read_start(file: str, max_bytes: int) -> str:
    """Return the start of a regular file, or "" if it is something else or cannot be read."""
    with contextlib.suppress(OSError):
        if os.path.isfile(file):
            with open(file, "rb") as opened:
                return os.fsdecode(opened.read(max_bytes))
    return ""
