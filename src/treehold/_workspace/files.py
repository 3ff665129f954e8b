"""`Files`: the methods that read, search and edit, which `Workspace` and `Transaction` share.

Their code is imported on first use, as `workspace.py` explains.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, TypeVar, Unpack, overload

import treehold
from treehold._context.context import Context, StepListener
from treehold._context.options import check_options
from treehold._edit.arguments import Bytes, CellAction, CellType, Expect, OnError
from treehold._objects.entry import Kind
from treehold._paths.names import ROOT, PathArgument
from treehold._policy.approvals import Approvals
from treehold._policy.policy import Rules
from treehold._policy.quota import Limits
from treehold._results.history import Revision
from treehold._search.arguments import MAX_FILE_SIZE, GlobList, Output
from treehold._tracing import Attributes, traced

if TYPE_CHECKING:
    from treehold._workspace.access import FileAccess

H = TypeVar("H")
OnErrorName = Literal["rollback", "stop", "continue"]
KindName = Literal["file", "directory", "symlink", "special"]
OutputName = Literal["matches", "files", "counts"]


class SearchOptions(TypedDict, total=False):
    """The keyword arguments of `search`, other than `output`."""

    regex: bool
    ignore_case: bool
    multiline: bool
    context: int
    include: GlobList
    exclude: GlobList
    root: PathArgument
    ignored: bool
    limit: int | None
    max_files: int | None
    max_bytes: int | None
    max_file_size: int
    max_entries: int | None
    cursor: str | None
    at: Revision


class Files:
    """The files of a workspace or of a draft.

    A path is a `str` relative to the root, or a `pathlib.Path`, which may also be absolute. Reads see the
    files as they are now, ignored ones included, or as they were `at` a revision. Each edit is atomic.
    """

    _context: Context
    _origin: "Files | None" = None
    """The handle that `acting` made this one from. It must not be garbage collected first."""

    def acting(
        self,
        *,
        author: str | None = None,
        authorizer: Rules | Approvals | None = None,
        limits: Limits | Sequence[Limits] | None = None,
        conversation: "treehold.Conversation | None" = None,
    ) -> Self:
        """Return a handle on the same files for another author, or bound by further rules.

        Closing the new handle does nothing.

        Args:
            author: Who the handle's steps are credited to. By default, this handle's author.
            authorizer: Rules that every request must pass, in addition to this handle's.
            limits: Quotas that hold in addition to this handle's.
            conversation: The conversation that the handle's steps belong to.
        """
        check_options({"author": author, "authorizer": authorizer, "limits": limits})
        actor = self._context.actor.derive(
            author=author, rules=authorizer, limits=limits, on_step=step_listener(conversation)
        )
        return self._with_context(Context(self._context.resources, actor))

    # Reading

    @traced
    def read(
        self, path: PathArgument, *, at: Revision = None, encoding: str | None = None
    ) -> "treehold.Content":
        """Return a file's bytes, text, encoding and version, all from one moment.

        Args:
            path: The file. A symlink is followed.
            at: Read it as it was at this revision.
            encoding: The file's encoding, such as `"cp850"`. By default, it is detected.

        Raises:
            NotFoundError: There is no such file. The hint names any that is spelled much like it.
            UnavailableError: The revision did not save the file.
        """
        from treehold._read.files import read_content

        return read_content(self._access(), path, at=at, encoding=encoding)

    @traced
    def read_bytes(
        self, path: PathArgument, *, offset: int = 0, length: int | None = None, at: Revision = None
    ) -> bytes:
        """Return a file's bytes, or a range of them.

        Args:
            path: The file. A symlink is followed.
            offset: The first byte to return, counting from 0.
            length: The most bytes to return. By default, all the rest.
            at: Read it as it was at this revision.
        """
        from treehold._read.files import read_bytes

        return read_bytes(self._access(), path, offset=offset, length=length, at=at)

    @traced
    def read_text(self, path: PathArgument, *, at: Revision = None, encoding: str | None = None) -> str:
        """Return a file's text, with its own line endings and without its byte order mark.

        Args:
            path: The file. A symlink is followed.
            at: Read it as it was at this revision.
            encoding: The file's encoding, such as `"cp850"`. By default, it is detected.

        Raises:
            EncodingError: The file is binary.
        """
        from treehold._read.files import read_text

        return read_text(self._access(), path, at=at, encoding=encoding)

    @traced
    def read_json(self, path: PathArgument, *, at: Revision = None, encoding: str | None = None) -> Any:
        """Return the value in a JSON file.

        Raises:
            InvalidArgumentError: The file is not valid JSON.
        """
        from treehold._read.files import read_json

        return read_json(self._access(), path, at=at, encoding=encoding)

    def read_link(self, path: PathArgument, *, at: Revision = None) -> str:
        """Return the target of a symlink, as it is stored.

        Raises:
            InvalidArgumentError: The path is not a symlink.
        """
        from treehold._read.files import read_link

        return read_link(self._access(), path, at=at)

    def exists(self, path: PathArgument, *, at: Revision = None) -> bool:
        """Return whether there is an entry with this name. A broken symlink counts as one."""
        from treehold._read.files import exists

        return exists(self._access(), path, at=at)

    def info(self, path: PathArgument, *, at: Revision = None) -> "treehold.Info":
        """Return an entry's kind, size, mode and version. A symlink is described as a symlink."""
        from treehold._read.files import info

        return info(self._access(), path, at=at)

    @traced
    def list(
        self,
        path: PathArgument = ".",
        *,
        max_entries: int | None = None,
        cursor: str | None = None,
        at: Revision = None,
    ) -> "treehold.Page[treehold.Info]":
        """Return a directory's entries in order of name, ignored ones included.

        Args:
            path: The directory.
            max_entries: Cut the page after this many entries.
            cursor: The `next_cursor` of the page before.
            at: List it as it was at this revision.
        """
        from treehold._search.listing import list_entries

        return list_entries(self._access(), path, at, max_entries, cursor, recursive=False)

    @traced
    def tree(
        self,
        path: PathArgument = ".",
        *,
        max_entries: int | None = None,
        cursor: str | None = None,
        at: Revision = None,
    ) -> "treehold.Page[treehold.Info]":
        """Return everything beneath a directory. Ignored directories are listed, but not entered.

        The arguments are those of `list`.
        """
        from treehold._search.listing import list_entries

        return list_entries(self._access(), path, at, max_entries, cursor, recursive=True)

    @traced
    def archive(self, path: PathArgument = ".", *, at: Revision = None) -> "treehold.Archive":
        """Return what is covered at and beneath a path, in a form that any workspace can import."""
        from treehold._edit.import_export import export_archive

        return export_archive(self._access(), path, at)

    # Searching

    @traced
    def glob(
        self,
        pattern: str | Sequence[str],
        *,
        exclude: GlobList = None,
        root: PathArgument = ".",
        kind: Kind | KindName | None = None,
        ignored: bool = False,
        limit: int | None = None,
        max_entries: int | None = None,
        cursor: str | None = None,
        at: Revision = None,
    ) -> "treehold.Page[str]":
        """Return the paths that match a glob, in path order.

        Args:
            pattern: One glob or several. They are matched against paths that start at `root`.
            exclude: Globs for paths to leave out.
            root: The directory to look in.
            kind: Return only entries of this kind.
            ignored: Include ignored paths. Otherwise the page names them in `skipped`.
            limit: Cut the page after this many paths.
            max_entries: Cut the page after examining this many entries.
            cursor: The `next_cursor` of the page before.
            at: Look at this revision.
        """
        from treehold._search import query

        return query.glob(
            self._access(),
            pattern,
            exclude=exclude,
            root=root,
            kind=kind,
            ignored=ignored,
            limit=limit,
            max_entries=max_entries,
            cursor=cursor,
            at=at,
        )

    @overload
    def search(
        self,
        pattern: str,
        *,
        output: Literal[Output.MATCHES, "matches"] = ...,
        **options: Unpack[SearchOptions],
    ) -> "treehold.Page[treehold.Match]": ...
    @overload
    def search(
        self, pattern: str, *, output: Literal[Output.FILES, "files"], **options: Unpack[SearchOptions]
    ) -> "treehold.Page[str]": ...
    @overload
    def search(
        self, pattern: str, *, output: Literal[Output.COUNTS, "counts"], **options: Unpack[SearchOptions]
    ) -> "treehold.Page[treehold.MatchCount]": ...
    @overload
    def search(
        self, pattern: str, *, output: Output | OutputName, **options: Unpack[SearchOptions]
    ) -> "treehold.Page[treehold.Match | str | treehold.MatchCount]": ...

    @traced
    def search(
        self,
        pattern: str,
        *,
        regex: bool = False,
        ignore_case: bool = False,
        multiline: bool = False,
        context: int = 0,
        output: Output | OutputName = Output.MATCHES,
        include: GlobList = None,
        exclude: GlobList = None,
        root: PathArgument = ".",
        ignored: bool = False,
        limit: int | None = 1000,
        max_files: int | None = None,
        max_bytes: int | None = None,
        max_file_size: int = MAX_FILE_SIZE,
        max_entries: int | None = None,
        cursor: str | None = None,
        at: Revision = None,
    ) -> "treehold.Page[treehold.Match | str | treehold.MatchCount]":
        """Search the text files under `root`, in path order.

        Args:
            pattern: The text to find.
            regex: Read the pattern as a regular expression, in ripgrep's syntax.
            ignore_case: Match letters in either case.
            multiline: Let a regular expression match across lines.
            context: How many lines before and after each match to return.
            output: Return a `Match` for each match (`"matches"`), the path of each file that has one
                (`"files"`), or a `MatchCount` for each such file (`"counts"`).
            include: Globs for the files to search. By default, all.
            exclude: Globs for paths to leave out.
            root: The directory or file to search.
            ignored: Search ignored paths too. Otherwise the page names them in `skipped`.
            limit: Cut the page after this many results.
            max_files: Cut the page after this many files with results.
            max_bytes: Cut the page when its paths and lines would exceed this size.
            max_file_size: Skip files that are larger than this.
            max_entries: Cut the page after examining this many entries.
            cursor: The `next_cursor` of the page before.
            at: Search this revision.

        Raises:
            InvalidArgumentError: The pattern or a glob is not valid.
            LimitError: The regular expression takes too long.
        """
        from treehold._search import query

        return query.search(
            self._access(),
            pattern,
            regex=regex,
            ignore_case=ignore_case,
            multiline=multiline,
            context=context,
            output=output,
            include=include,
            exclude=exclude,
            root=root,
            ignored=ignored,
            limit=limit,
            max_files=max_files,
            max_bytes=max_bytes,
            max_file_size=max_file_size,
            max_entries=max_entries,
            cursor=cursor,
            at=at,
        )

    # Editing

    @traced
    def apply(
        self,
        edits: "treehold.Edit | Iterable[treehold.Edit]",
        *,
        on_error: OnError | OnErrorName = OnError.ROLLBACK,
        author: str | None = None,
        label: str | None = None,
    ) -> "treehold.Applied":
        """Make several edits as one step. Each edit sees the results of those before it.

        Args:
            edits: The edits, made with the class methods of `Edit`.
            on_error: What a failed edit does. `"rollback"` raises its error and changes nothing. `"stop"`
                keeps the edits before it, and `"continue"` keeps all the others. Both of those list the
                failures in the result.
            author: Who the step is credited to. By default, this handle's author.
            label: The step's label. By default, a description of the edits.

        Example:
            ```python
            ws.apply([Edit.write_text("a.txt", "one"), Edit.move("a.txt", "b.txt")])
            ```
        """
        from treehold._workspace.apply_edits import apply_edits

        return apply_edits(self._access(), edits, on_error=on_error, author=author, label=label)

    @traced
    def preview(
        self,
        edits: "treehold.Edit | Iterable[treehold.Edit]",
        *,
        on_error: OnError | OnErrorName = OnError.ROLLBACK,
    ) -> "treehold.Applied":
        """Return or raise what `apply` would, but write nothing and add no step."""
        from treehold._workspace.apply_edits import apply_edits

        return apply_edits(self._access(), edits, on_error=on_error, dry_run=True)

    def write_text(
        self, path: PathArgument, text: str, *, expect: Expect = None, encoding: str | None = None
    ) -> "treehold.Applied":
        """Write a text file, making the directories above it if need be.

        An existing text file keeps its encoding, byte order mark and line endings. A new file is UTF-8.
        Either gets another encoding if you give one, or else if the text declares one.

        Args:
            path: The file. A symlink is followed.
            text: Its whole new text.
            expect: The `version` that the file must still have, or `ABSENT` if it must not exist. Every
                edit that takes `expect` reads it in this way.
            encoding: The encoding that the file gets. For the other edits of text, it is the one that the file has.

        Raises:
            ConflictError: The file is not as `expect` says, or another program has it open for writing.
            EncodingError: The file's encoding cannot hold a character of the text.
        """
        return self.apply([treehold.Edit.write_text(path, text, expect=expect, encoding=encoding)])

    def write_bytes(self, path: PathArgument, data: Bytes, *, expect: Expect = None) -> "treehold.Applied":
        """Write exactly these bytes to a file, making the directories above it if need be."""
        return self.apply([treehold.Edit.write_bytes(path, data, expect=expect)])

    def write_json(
        self,
        path: PathArgument,
        value: object,
        *,
        indent: int | None = 2,
        expect: Expect = None,
        encoding: str | None = None,
    ) -> "treehold.Applied":
        """Write a value as JSON, with a final newline.

        Raises:
            InvalidArgumentError: JSON cannot represent the value.
        """
        return self.apply(
            [treehold.Edit.write_json(path, value, indent=indent, expect=expect, encoding=encoding)]
        )

    def append_text(
        self, path: PathArgument, text: str, *, expect: Expect = None, encoding: str | None = None
    ) -> "treehold.Applied":
        """Add text to the end of a file, in its encoding and line endings. A missing file is made."""
        return self.apply([treehold.Edit.append_text(path, text, expect=expect, encoding=encoding)])

    def append_bytes(self, path: PathArgument, data: Bytes, *, expect: Expect = None) -> "treehold.Applied":
        """Add bytes to the end of a file. A missing file is made."""
        return self.apply([treehold.Edit.append_bytes(path, data, expect=expect)])

    def replace(
        self,
        path: PathArgument,
        old: str,
        new: str,
        *,
        all: bool = False,
        exact: bool = False,
        expect: Expect = None,
        encoding: str | None = None,
    ) -> "treehold.Applied":
        """Replace literal text in one file. Every other byte stays as it is.

        Args:
            path: The file.
            old: The text to find. It must occur exactly once, unless `all` is set.
            new: The text to put in its place.
            all: Replace every occurrence.
            exact: Accept only an exact match. Otherwise a unique match may differ in indentation and
                trailing blanks, and the result has a note that says so.
            expect: The `version` that the file must still have.
            encoding: The file's encoding, such as `"cp850"`. By default, it is detected.

        Raises:
            NoMatchError: The text does not occur. The error shows the nearest lines.
            AmbiguousMatchError: The text occurs more than once.
        """
        return self.apply(
            [treehold.Edit.replace(path, old, new, all=all, exact=exact, expect=expect, encoding=encoding)]
        )

    def insert(
        self, path: PathArgument, line: int, text: str, *, expect: Expect = None, encoding: str | None = None
    ) -> "treehold.Applied":
        """Insert whole lines after line number `line`. Line 0 is the top of the file."""
        return self.apply([treehold.Edit.insert(path, line, text, expect=expect, encoding=encoding)])

    def edit_cell(
        self,
        path: PathArgument,
        cell: int,
        text: str | None = None,
        *,
        action: CellAction = "replace",
        cell_type: CellType | None = None,
        expect: Expect = None,
    ) -> "treehold.Applied":
        """Replace, insert or delete one cell of a Jupyter notebook. Every other byte stays as it is.

        Args:
            path: The notebook.
            cell: The number of the cell, counting from 1. A new cell goes after it, and 0 is the top.
            text: The cell's new source. A deletion takes none.
            action: `"replace"`, `"insert"` or `"delete"`. Replacing the source keeps the cell's outputs.
            cell_type: `"code"`, `"markdown"` or `"raw"`. By default a cell keeps its type, and a new one is code.
            expect: The `version` that the file must still have.

        Raises:
            InvalidArgumentError: The file is not a notebook, or it has no such cell.
        """
        edit = treehold.Edit.edit_cell(path, cell, text, action=action, cell_type=cell_type, expect=expect)
        return self.apply([edit])

    def replace_across(
        self,
        pattern: str,
        replacement: str,
        *,
        include: GlobList = None,
        exclude: GlobList = None,
        root: PathArgument = ".",
        regex: bool = False,
        ignore_case: bool = False,
        encoding: str | None = None,
    ) -> "treehold.Applied":
        r"""Replace every match of a pattern in many text files, as one step.

        Ignored files are left alone and named in `skipped`, unless `root` itself is ignored.

        Args:
            pattern: The text to find.
            replacement: The text to put in its place. With `regex`, `\1` stands for the first group.
            include: Globs for the files to change. By default, all.
            exclude: Globs for paths to leave out.
            root: The directory or file to work in.
            regex: Read the pattern as a regular expression, in ripgrep's syntax.
            ignore_case: Match letters in either case.
            encoding: The encoding of all the files. By default, that of each is detected.
        """
        edit = treehold.Edit.replace_across(
            pattern,
            replacement,
            include=include,
            exclude=exclude,
            root=root,
            regex=regex,
            ignore_case=ignore_case,
            encoding=encoding,
        )
        return self.apply([edit])

    def patch(
        self, text: str, *, root: PathArgument = ".", encoding: str | None = None
    ) -> "treehold.Applied":
        """Apply a unified diff, a git diff or a `*** Begin Patch` envelope, wholly or not at all.

        Args:
            text: The patch.
            root: The directory that the patch's paths start at.
            encoding: The encoding of all the files that it changes. By default, that of each is detected.

        Raises:
            InvalidArgumentError: The patch is malformed.
            NoMatchError: A hunk does not fit its file.
        """
        return self.apply([treehold.Edit.patch(text, root=root, encoding=encoding)])

    def mkdir(self, path: PathArgument, *, expect: Expect = None) -> "treehold.Applied":
        """Make a directory and those above it. One that exists is no error, unless `expect=ABSENT`."""
        return self.apply([treehold.Edit.mkdir(path, expect=expect)])

    def remove(
        self, path: PathArgument, *, recursive: bool = False, expect: Expect = None
    ) -> "treehold.Applied":
        """Remove a file, a symlink or a directory. What is removed is saved first, even if it is ignored.

        Raises:
            NotEmptyError: The directory holds something, and `recursive` is not set.
            NotPermittedError: It holds something that cannot be saved, such as a `.git` or a socket.
        """
        return self.apply([treehold.Edit.remove(path, recursive=recursive, expect=expect)])

    def copy(
        self,
        source: PathArgument,
        destination: PathArgument,
        *,
        overwrite: bool = False,
        expect: Expect = None,
    ) -> "treehold.Applied":
        """Copy a file or a directory. Symlinks are copied as symlinks.

        Args:
            source: What to copy.
            destination: The new path itself, not a directory to copy into.
            overwrite: Replace whatever is at the destination.
            expect: The `version` that the source must still have.

        Raises:
            ExistsError: The destination exists, and `overwrite` is not set.
        """
        return self.apply([treehold.Edit.copy(source, destination, overwrite=overwrite, expect=expect)])

    def move(
        self,
        source: PathArgument,
        destination: PathArgument,
        *,
        overwrite: bool = False,
        expect: Expect = None,
    ) -> "treehold.Applied":
        """Move or rename a file or a directory. The arguments are those of `copy`."""
        return self.apply([treehold.Edit.move(source, destination, overwrite=overwrite, expect=expect)])

    def symlink(
        self, path: PathArgument, target: PathArgument, *, expect: Expect = None
    ) -> "treehold.Applied":
        """Make `path` a symlink. `target` is stored as given, so a relative one starts beside the link."""
        return self.apply([treehold.Edit.symlink(path, target, expect=expect)])

    def hardlink(
        self, path: PathArgument, target: PathArgument, *, expect: Expect = None
    ) -> "treehold.Applied":
        """Make `path` another name for the file at the workspace path `target`."""
        return self.apply([treehold.Edit.hardlink(path, target, expect=expect)])

    def chmod(self, path: PathArgument, mode: int, *, expect: Expect = None) -> "treehold.Applied":
        """Set the permission bits of a file or a directory, such as `0o755`."""
        return self.apply([treehold.Edit.chmod(path, mode, expect=expect)])

    def import_archive(
        self, archive: "treehold.Archive", path: PathArgument = ".", *, overwrite: bool = False
    ) -> "treehold.Applied":
        """Put an archive's entries beneath `path`, among whatever is there.

        Raises:
            ExistsError: One of its files exists already, and `overwrite` is not set.
        """
        return self.apply([treehold.Edit.import_archive(archive, path, overwrite=overwrite)])

    def _access(self) -> "FileAccess":
        """Return the means to read and edit these files. A transaction gives those of its draft."""
        from treehold._workspace.access import WorkspaceAccess

        return WorkspaceAccess(self._context)

    def _trace_attributes(self) -> Attributes:
        return {"root": self._context.layout.host_of(ROOT), "author": self._context.actor.author}

    def _with_context(self, context: Context) -> Self:
        """Return a handle on the same files that has another context, and that does not own them."""
        return second_handle(self, _context=context, _origin=self)


def step_listener(conversation: "treehold.Conversation | None") -> StepListener | None:
    """Return the function that notes a new step in a conversation, if there is a conversation."""
    return None if conversation is None else conversation._note_step


def second_handle(handle: H, **attributes: object) -> H:
    """Return a handle like this one but for some attributes. Those that a user's subclass added are kept."""
    other = object.__new__(type(handle))
    vars(other).update(vars(handle), **attributes)
    return other
