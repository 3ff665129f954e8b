"""Protection against blind overwrites.

No edit may replace content that the model has not read, or delete content that has changed since the model
read it.
"""

import contextlib
import posixpath

from treehold import ABSENT, Kind, TreeholdError
from treehold._paths.names import enclosing, is_within, join, parent, relocate
from treehold._text.patch.parse import parse_patch
from treehold._workspace.tool_support import files_beneath, locate, path_layout
from treehold.tools._call import Call
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError

_UNREAD = "It has changed since you read it, or you have not read it. Read all of it, and try again."
_UNREAD_BENEATH = "It holds a file that has changed since you read it, or that you have not read."
_OPERATIONS_WITH_EXPECT = (
    "replace",
    "insert",
    "edit_cell",
    "append_text",
    "append_bytes",
    "chmod",
    "remove",
    "move",
)
"""The operations, other than whole writes, whose `expect` is about the file that they start from."""


class OverwriteGuard:
    """Checks the edits of one batch, in order, before any of them is made.

    An earlier edit may move or link a file to where a later one overwrites it. So the guard traces each
    path back to its *origin*, which is where its content was before the batch. A `named` path is as the
    edit gives it. All other paths have their symlinks resolved.

    Attributes:
        refusal: The error for the first edit that must not be made, if there is one.
    """

    def __init__(self, call: Call) -> None:
        self.refusal: ToolError | None = None
        self._call = call
        self._read_versions = call.read_tracker.versions()
        self._touched: set[str] = set()
        """The paths at or beneath which earlier edits may have changed something."""
        self._first_edits: dict[str, Json] = {}
        """For each file, the options of the edit that finds it as it was before the batch."""
        self._removed: set[str] = set()
        self._sources: list[tuple[str, str | None]] = []
        """In order: a path, and the path that its content came from, or None if the batch supplied it."""

    def add(self, op: str, options: Json) -> None:
        """Check the next edit, and set `refusal` if it must not be made.

        A file may still change between this check and the write. So these `options`, or those of an
        earlier edit, gain an `expect` wherever the library can repeat the check as it writes.
        """
        if op in _OPERATIONS_WITH_EXPECT:
            path, kind = locate(self._call.files, options.get("path") or options["source"], follow=False)
            if kind is Kind.FILE and not self._is_touched(path):
                self._first_edits[path] = options

        match op:
            case "write_text" | "write_bytes" | "write_json":
                self._add_write(options)
            case "copy" | "move":
                moved_from = self._resolve(options["source"], follow=False) if op == "move" else None
                overwrite = options.get("overwrite", False)
                self._add_arrival(options["destination"], moved_from=moved_from, overwrite=overwrite)
            case "hardlink":
                self._add_arrival(options["path"])
            case "append_text" | "append_bytes":
                self._add_append(options["path"])
            case "remove":
                self._add_removal(options["path"])
            case "symlink":
                self._add_symlink(options["path"], options["target"])
            case "patch":
                self._add_patch(options["text"], options.get("root", "."))
            case _:
                named = options.get("path") or options.get("root", ".")
                self._touched.add(self._resolve(named, follow=True))

    # The kinds of edit

    def _add_write(self, options: Json) -> None:
        named = options["path"]
        path, kind = locate(self._call.files, named, follow=True)
        if kind is not Kind.DIRECTORY:
            self._check_was_read(named, path)
        is_new_file = kind is None and path == named
        if not self._is_touched(path) and (kind is Kind.FILE or is_new_file):
            options["expect"] = self._read_versions.get(path, ABSENT)
        self._sources.append((path, None))
        self._touched.add(path)

    def _add_arrival(self, named: str, *, moved_from: str | None = None, overwrite: bool = False) -> None:
        """Note that something is copied, moved or linked to a path, and check whatever it replaces."""
        path = self._resolve(named, follow=False)
        if path != moved_from:
            if overwrite or self._is_removed(path):
                self._check_was_read(named, path)
            self._sources.append((path, moved_from))
            if moved_from is not None:
                self._sources.append((moved_from, None))
                self._touched.add(moved_from)
        self._touched.add(path)

    def _add_append(self, named: str) -> None:
        path = self._resolve(named, follow=True)
        # Removing a file and then appending to it amounts to overwriting it.
        if self._is_removed(path):
            self._check_was_read(named, path)
            self._sources.append((path, None))
        self._touched.add(path)

    def _add_removal(self, named: str) -> None:
        """Check a removal. An unread file may be removed, but not one that has changed since it was read."""
        path = self._resolve(named, follow=False)
        origin = self._origin(path)
        if origin:
            for file, version in self._read_versions.items():
                if is_within(file, origin) and self._current_version(file) not in (version, None):
                    self._refuse(named, _UNREAD if file == origin else _UNREAD_BENEATH)
            self._expect_read_version(origin)
        self._removed.add(path)
        self._touched.add(path)

    def _add_symlink(self, named: str, target: str) -> None:
        """Note a new symlink, so that a later write through it is traced to its target."""
        link = self._resolve(named, follow=False)
        with contextlib.suppress(TreeholdError):
            target_path = self._call.path(posixpath.join(parent(link), target), from_model=False)
            self._sources.append((link, self._resolve(target_path, follow=True)))
        self._touched.add(link)

    def _add_patch(self, text: str, root: str) -> None:
        """Check the files that a patch deletes, creates, copies or renames."""
        self._touched.add(self._resolve(root, follow=True))
        # If something is wrong with the patch, the library will say so.
        with contextlib.suppress(TreeholdError):
            for file in parse_patch(text):
                old = self._path_in_patch(file.old_path, root)
                new = self._path_in_patch(file.new_path, root)
                if old and (new is None or file.is_deleted_by_date):
                    self._add_removal(old)
                elif new and old != new and (old is None or file.style != "unified"):
                    moved_from = None if old is None or file.is_copy else self._resolve(old, follow=False)
                    self._add_arrival(new, moved_from=moved_from)
                    self._check_spelling(file.new_path or "", new)

    def _path_in_patch(self, name: str | None, root: str) -> str | None:
        """Return the workspace path for a name in a patch, and let errors show it as the patch spells it."""
        if name is None:
            return None
        is_host_path = path_layout(self._call.files).from_host(name) is not None
        spelled = name if is_host_path else join(root, name)
        path = self._call.path(spelled, from_model=False)
        self._call.spellings |= {spelled: name, path: name}
        return path

    # Checking and tracing

    def _check_was_read(self, named: str, path: str) -> None:
        """Refuse the edit unless the model has read the present version of every file at or beneath a path."""
        origin = self._origin(path)
        if origin is None:
            return
        self._expect_read_version(origin)
        for file in files_beneath(self._call.files, origin):
            if file not in self._read_versions or self._current_version(file) != self._read_versions[file]:
                self._refuse(named, _UNREAD if file == origin else _UNREAD_BENEATH)
                return

    def _check_spelling(self, spelled: str, path: str) -> None:
        try:
            self._call.check_spelling(spelled, path)
        except ToolError as error:
            self.refusal = self.refusal or error

    def _expect_read_version(self, path: str) -> None:
        """Have the first edit of a file check, as it writes, that the file is still what the model read."""
        if path in self._first_edits and path in self._read_versions:
            self._first_edits[path]["expect"] = self._read_versions[path]

    def _origin(self, path: str) -> str | None:
        """Return where the content at a path was before the batch, or None if the batch supplied it."""
        if not self._is_touched(path):
            return path
        for destination, source in reversed(self._sources):
            if is_within(path, destination):
                if source is None:
                    return None
                path = relocate(path, destination, source)
        return path

    def _refuse(self, named: str, message: str) -> None:
        if self.refusal is None:
            self.refusal = ToolError("conflict", message, named)

    def _is_touched(self, path: str) -> bool:
        return enclosing(path, self._touched) is not None

    def _is_removed(self, path: str) -> bool:
        return enclosing(path, self._removed) is not None

    def _current_version(self, path: str) -> str | None:
        with contextlib.suppress(TreeholdError):
            return self._call.files.info(path).version
        return None

    def _resolve(self, named: str, *, follow: bool) -> str:
        path, _ = locate(self._call.files, named, follow=follow)
        return path
