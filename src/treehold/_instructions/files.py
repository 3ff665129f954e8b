"""Finding and reading the instruction files of directories."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from treehold._arguments import check_count
from treehold._context.context import Context
from treehold._disk.symlinks import resolve_links
from treehold._disk.view import DiskView
from treehold._errors import InvalidArgumentError, TreeholdError
from treehold._instructions.render import render_all, same_as
from treehold._objects.entry import Kind
from treehold._paths.names import PathArgument, join, self_and_ancestors
from treehold._policy.authorizer import Authorizer
from treehold._text.encoding import decode
from treehold._text.lines import with_line_feeds

NAMES = ("AGENTS.md", "CLAUDE.md")
BUDGET = 32 << 10
_MAX_FILE = 4 << 20


class File(NamedTuple):
    path: str
    content: str | None
    """None if it cannot be read just now."""
    real: str = ""
    inode: object = None
    """If it has other names."""
    is_repeat: bool = False
    """An earlier name leads to the same file, and `content` only refers to that one."""


class InstructionFiles:
    def __init__(
        self, context: Context, names: Sequence[str], global_file: PathArgument | None, budget: int
    ) -> None:
        names = [names] if isinstance(names, str) else names
        if not isinstance(names, list | tuple) or not all(
            isinstance(n, str) and n.strip(".") and not {"/", "\0"} & set(n) for n in names
        ):
            raise InvalidArgumentError(f"names must be a list of file names, not {names!r}.")
        if not isinstance(global_file, str | os.PathLike | None):
            raise InvalidArgumentError(f"global_file must be a path, not {global_file!r}.")
        check_count("max_bytes", -1 if budget is None else budget)
        self.budget = budget
        self.authorizers = [context.authorizer]
        self._context = context
        self._names = names
        self._global = None if global_file is None else os.path.abspath(os.path.expanduser(global_file))

    def restricted_by(self, authorizer: Authorizer) -> "InstructionFiles":
        """Return the same selection of files, which must pass another authorizer too."""
        files = InstructionFiles(self._context, self._names, self._global, self.budget)
        files.authorizers = [*self.authorizers, authorizer]
        return files

    def above(self, path: str) -> list[str]:
        """The directories whose files govern a path, outermost first. Through a link, those of both ways."""
        real = path
        with contextlib.suppress(TreeholdError, OSError), self._context.snapshotter.read_lock():
            real = resolve_links(
                DiskView(self._context.filesystem), path, self._context.layout, follow_last=True
            )
        return list(
            dict.fromkeys(
                above for each in (path, real) for above in reversed(list(self_and_ancestors(each)))
            )
        )

    def of(
        self, directories: Iterable[str], known: Mapping[str, File], *, with_global: bool = False
    ) -> list[File]:
        """Each content once, however many links lead to it. A file that cannot be read is as it was `known`."""
        known = self.showable(known)
        found = [self._read_global(self._global)] if with_global and self._global else []
        for directory in dict.fromkeys(directories):
            for path in (join(directory, name) for name in self._names):
                if (file := self._read(path)) is not None and (file.content is not None or path in known):
                    found.append(file)
                    break
        files, first_names = [], dict[object, str]()
        for file in filter(None, found):
            if file.content is None:
                files += [known[file.path]] if file.path in known else []
            elif file.content.strip():
                first = first_names.setdefault(file.inode or file.real or file.path, file.path)
                files.append(
                    file if first == file.path else file._replace(content=same_as(first), is_repeat=True)
                )
        return files

    def showable(self, files: Mapping[str, File]) -> dict[str, File]:
        """What was read earlier must pass by where it came from too, as its link may be gone or lead elsewhere."""
        return {
            path: file
            for path, file in files.items()
            if self._may_show(path) and (file.real in ("", path) or self._may_show(file.real))
        }

    def _may_show(self, path: str) -> bool:
        if path.startswith("/") or all(
            authorizer.policy.allows_everything for authorizer in self.authorizers
        ):
            return True
        real = path
        with contextlib.suppress(TreeholdError, OSError):
            real = resolve_links(
                DiskView(self._context.filesystem), path, self._context.layout, follow_last=True
            )
        return all(authorizer.may_read(each) for authorizer in self.authorizers for each in (path, real))

    def _read(self, path: str) -> File | None:
        """None if it is proven gone, or is denied."""
        context = self._context
        if not self._may_show(path):
            return None
        try:
            with context.snapshotter.read_lock():
                real = resolve_links(
                    view := DiskView(context.filesystem), path, context.layout, follow_last=True
                )
                if (
                    (entry := view.entry(real)) is None
                    or entry.kind is not Kind.FILE
                    or not context.authorizer.may_read(real)
                ):
                    return None
                found = context.filesystem.stat(real)
                inode = (context.layout.mount_of(real), found.inode) if found.links > 1 else None
                return File(path, _text(view.read(real, 0, _MAX_FILE)), real, inode)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (TreeholdError, OSError):
            return File(path, None)

    def _read_global(self, path: str) -> File | None:
        try:
            with open(os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)), "rb") as file:
                return File(path, _text(file.read(_MAX_FILE) or b""))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return File(path, None)


def contents(files: Iterable[File]) -> dict[str, str]:
    return {file.path: file.content or "" for file in files}


def _text(data: bytes) -> str | None:
    return None if (decoded := decode(data)) is None else with_line_feeds(decoded.text)


def render_instructions(context: Context, files: InstructionFiles, path: PathArgument) -> str:
    """Return the instructions that apply to a path now, as text for a model."""
    context.snapshotter.roots.check()
    directories = files.above(context.layout.normalize(path))
    return render_all(contents(files.of(directories, {}, with_global=True)), files.budget)
