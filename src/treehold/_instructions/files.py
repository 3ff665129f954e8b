"""Finding and reading the instruction files of directories."""

import contextlib
import os
from collections.abc import Container, Iterable, Mapping, Sequence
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

_MAX_BYTES_READ = 4 << 20


class InstructionFile(NamedTuple):
    """One instruction file, under one of its names."""

    path: str
    """Its workspace path, or the absolute host path of the global file."""
    content: str | None
    """None if it cannot be read just now."""
    real_path: str = ""
    """The path with its symlinks resolved, if that is known."""
    inode: object = None
    """What identifies the file, if it has other hard links."""
    is_repeat: bool = False
    """Whether an earlier name leads to the same file, so that `content` only refers to that one."""


class InstructionFiles:
    """A reader of instruction files. It shows only those that all of its authorizers allow to be read.

    Attributes:
        budget: The most bytes that one text for a model may hold.
    """

    def __init__(
        self, context: Context, names: Sequence[str], global_file: PathArgument | None, budget: int
    ) -> None:
        names = [names] if isinstance(names, str) else names
        if not isinstance(names, list | tuple) or not all(map(_is_file_name, names)):
            raise InvalidArgumentError(f"names must be a list of file names, not {names!r}.")
        if not isinstance(global_file, str | os.PathLike | None):
            raise InvalidArgumentError(f"global_file must be a path, not {global_file!r}.")
        check_count("max_bytes", budget, required=True)
        self.budget = budget
        self._authorizers = [context.authorizer]
        self._context = context
        self._names = names
        self._global_path = None if global_file is None else os.path.abspath(os.path.expanduser(global_file))

    def restricted_by(self, authorizer: Authorizer) -> "InstructionFiles":
        """Return the same selection of files, which must pass another authorizer too."""
        files = InstructionFiles(self._context, self._names, self._global_path, self.budget)
        files._authorizers = [*self._authorizers, authorizer]
        return files

    def directories_for(self, path: str) -> list[str]:
        """Return the directories whose files apply to a path, outermost first.

        If the path goes through a symlink, the ancestors of its target follow its own.
        """
        real_path = path
        with contextlib.suppress(TreeholdError, OSError), self._context.snapshotter.read_lock():
            real_path = self._resolve(DiskView(self._context.filesystem), path)
        directories: list[str] = []
        for spelling in (path, real_path):
            directories += reversed(list(self_and_ancestors(spelling)))
        return list(dict.fromkeys(directories))

    def read(
        self,
        directories: Iterable[str],
        last_read: Mapping[str, InstructionFile],
        *,
        with_global: bool = False,
    ) -> list[InstructionFile]:
        """Return the instruction files of some directories, leaving out those that are blank.

        Each content is given once, however many links lead to it. A file that cannot be read is
        taken from `last_read`, if it is there.
        """
        last_read = self.permitted(last_read)
        found = []
        if with_global and self._global_path:
            found.append(_read_global_file(self._global_path))
        found += [self._read_directory(directory, last_read) for directory in dict.fromkeys(directories)]

        files = []
        first_names: dict[object, str] = {}
        for file in filter(None, found):
            if file.content is None:
                if file.path in last_read:
                    files.append(last_read[file.path])
            elif file.content.strip():
                first_name = first_names.setdefault(file.inode or file.real_path or file.path, file.path)
                if first_name == file.path:
                    files.append(file)
                else:
                    files.append(file._replace(content=same_as(first_name), is_repeat=True))
        return files

    def permitted(self, files: Mapping[str, InstructionFile]) -> dict[str, InstructionFile]:
        """Return those of some files, read earlier, that may be shown now.

        The path that a file was read from must pass too, as its link may be gone or lead elsewhere.
        """
        return {
            path: file
            for path, file in files.items()
            if self._may_show(path) and (file.real_path in ("", path) or self._may_show(file.real_path))
        }

    def _may_show(self, path: str) -> bool:
        is_global = path.startswith("/")
        if is_global or all(authorizer.policy.allows_everything for authorizer in self._authorizers):
            return True
        real_path = path
        with contextlib.suppress(TreeholdError, OSError):
            real_path = self._resolve(DiskView(self._context.filesystem), path)
        return all(
            authorizer.may_read(path) and authorizer.may_read(real_path) for authorizer in self._authorizers
        )

    def _resolve(self, view: DiskView, path: str) -> str:
        return resolve_links(view, path, self._context.layout, follow_last=True)

    def _read_directory(self, directory: str, last_read: Container[str]) -> InstructionFile | None:
        """Return the first of a directory's instruction files that can be read now, or was read before."""
        for name in self._names:
            file = self._read_file(join(directory, name))
            if file is not None and (file.content is not None or file.path in last_read):
                return file
        return None

    def _read_file(self, path: str) -> InstructionFile | None:
        """Read one file. Return None only if it is certainly not there, or is denied."""
        if not self._may_show(path):
            return None
        context = self._context
        try:
            with context.snapshotter.read_lock():
                view = DiskView(context.filesystem)
                real_path = self._resolve(view, path)
                entry = view.entry(real_path)
                if entry is None or entry.kind is not Kind.FILE or not context.authorizer.may_read(real_path):
                    return None
                status = context.filesystem.stat(real_path)
                inode = (context.layout.mount_of(real_path), status.inode) if status.links > 1 else None
                content = _text(view.read(real_path, 0, _MAX_BYTES_READ))
                return InstructionFile(path, content, real_path, inode)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (TreeholdError, OSError):
            return InstructionFile(path, content=None)


def contents(files: Iterable[InstructionFile]) -> dict[str, str]:
    """Return the content of each file by its path, as the functions in `render` take it."""
    return {file.path: file.content or "" for file in files}


def render_instructions(context: Context, files: InstructionFiles, path: PathArgument) -> str:
    """Return the instructions that apply to a path now, as text for a model."""
    context.snapshotter.roots.check()
    directories = files.directories_for(context.layout.normalize(path))
    return render_all(contents(files.read(directories, {}, with_global=True)), files.budget)


def _is_file_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip(".")) and "/" not in name and "\0" not in name


def _read_global_file(path: str) -> InstructionFile | None:
    """Read the global file from the host. Return None only if it is certainly not there."""
    try:
        # Opening a named pipe would otherwise wait for a writer.
        with open(os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)), "rb") as file:
            return InstructionFile(path, _text(file.read(_MAX_BYTES_READ) or b""))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return InstructionFile(path, content=None)


def _text(data: bytes) -> str | None:
    decoded = decode(data)
    return None if decoded is None else with_line_feeds(decoded.text)
