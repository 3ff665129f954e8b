"""Making programs in a checkout run its code, though their environment was installed for the parent's."""

import ast
import contextlib
import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping

from treehold._checkout.checkout import Checkout
from treehold._paths.names import collapse, enclosing, join

_SITES = ("lib*/python*/site-packages", "lib/python*/dist-packages", "local/lib/python*/dist-packages")
_POINTERS = ("*.pth", "*.egg-link", "*editable*.py")
_OTHER_POINTERS = ("bin/*", "*", "@*/*", ".bin/*")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_QUOTED_PATH = re.compile(r"""(?:'/(?:\\.|[^'\\\n])*'|"/(?:\\.|[^"\\\n])*")""")


def environment(checkout: Checkout, given: Mapping[str, str], command: str | None) -> dict[str, str]:
    """An editable install names the parent's source. The checkout's goes first on the path, where it wins."""
    result = dict(given)
    for name in {"PATH", "PYTHONPATH"} & result.keys():
        result[name] = os.pathsep.join(
            _moved(checkout, each) or each for each in result[name].split(os.pathsep)
        )
    sources = [
        place
        for source in _editable(_prefixes(checkout, given, command))
        if (place := _moved(checkout, source))
    ]
    if any(os.path.exists(os.path.join(checkout.directory, name)) for name in _PROJECT_FILES):
        sources += filter(os.path.isdir, [os.path.join(checkout.directory, "src")])
    if sources:
        rest = [result["PYTHONPATH"]] if result.get("PYTHONPATH") else []
        result["PYTHONPATH"] = os.pathsep.join([*dict.fromkeys(sources), *rest])
    return result


def pointing_into_checkouts(checkout: Checkout) -> Iterator[str]:
    """The files of shared directories that name any checkout, as `pip install -e .` in one leaves them."""
    wanted = os.path.dirname(checkout.slot) + os.sep
    for path in checkout.row.shared:
        if (top := checkout.parent.host_path(path)) is not None:
            for file in {*_pointers([top]), *(each for some in _OTHER_POINTERS for each in _glob(top, some))}:
                is_link = os.path.islink(file)
                if wanted in (os.path.realpath(file) if is_link else _start(file)):
                    yield join(path, os.path.relpath(file, top))


def _prefixes(checkout: Checkout, given: Mapping[str, str], command: str | None) -> list[str]:
    programs = (shutil.which(name, path=given.get("PATH")) for name in (command, "python", "python3") if name)
    prefixes = [
        *(checkout.parent.host_path(path) for path in checkout.row.shared),
        *(given.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")),
        *(os.path.dirname(os.path.dirname(os.path.abspath(program))) for program in programs if program),
        os.path.join(given["HOME"], ".local") if "HOME" in given else None,
    ]
    return list(dict.fromkeys(filter(None, prefixes)))


def _pointers(prefixes: Iterable[str]) -> list[str]:
    sites = [site for prefix in prefixes for pattern in _SITES for site in _glob(prefix, pattern)]
    return [file for site in sites for pattern in _POINTERS for file in _glob(site, pattern)]


def _editable(prefixes: Iterable[str]) -> Iterator[str]:
    """The directories that editable installs import from. Their finders are read, never run."""
    for file in _pointers(prefixes):
        text = _start(file, 1 << 20)
        if not file.endswith(".py"):
            yield from (line for line in text.splitlines() if line.startswith("/"))
            continue
        for quoted in _QUOTED_PATH.findall(text):
            with contextlib.suppress(ValueError, SyntaxError):
                yield os.path.dirname(ast.literal_eval(quoted).removesuffix("/__init__.py"))


def _moved(checkout: Checkout, directory: str) -> str | None:
    """The checkout's counterpart of one of the parent's directories, or of another checkout's."""
    if not directory.startswith("/"):
        return None
    if directory.startswith(top := os.path.dirname(checkout.slot) + os.sep):
        path = collapse("/".join(directory.removeprefix(top).split("/")[2:]))
    else:
        inner = checkout.parent.layout.from_host(os.path.normpath(directory))
        path = None if inner is None else collapse(inner)
    if path is None or enclosing(path, checkout.row.shared):
        return None
    place = os.path.normpath(os.path.join(checkout.directory, path))
    return place if os.path.isdir(place) else None


def _glob(directory: str, pattern: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(directory), pattern)))


def _start(file: str, length: int = 1 << 14) -> str:
    with contextlib.suppress(OSError):
        if os.path.isfile(file):
            with open(file, "rb") as opened:
                return os.fsdecode(opened.read(length))
    return ""
