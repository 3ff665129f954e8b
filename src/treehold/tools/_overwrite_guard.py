"""No edit of a batch may replace content that the model has not seen, or delete content that has changed since."""

import contextlib
import posixpath

from treehold import ABSENT, Kind, TreeholdError
from treehold._paths.names import enclosing, is_within, join, parent, relocate
from treehold._text.patch.parse import parse_patch
from treehold._workspace.internal import files_beneath, locate, path_layout
from treehold.tools._call import Call
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError
from treehold.tools._read_tracker import version_of

_UNSEEN = "It has changed since you read it, or you have not read it. Read all of it, and try again."
_UNSEEN_BENEATH = "It holds a file that has changed since you read it, or that you have not read."
_CAN_EXPECT = ("replace", "insert", "append_text", "append_bytes", "chmod", "remove", "move")


class Overwrites:
    """Is shown the edits in order, and traces each path back to what it was before the first."""

    def __init__(self, call: Call) -> None:
        self.refusal: ToolError | None = None
        self._call = call
        self._known = call.memory.versions()
        self._reached: set[str] = set()
        self._first: dict[str, Json] = {}
        """The edit that finds a file as it was before the batch."""
        self._removed: set[str] = set()
        self._sources: list[tuple[str, str | None]] = []
        """A path, and where its content came from; None if that is the batch itself."""

    def add(self, op: str, options: Json) -> None:
        """These `options`, or earlier ones, gain an `expect` where the library can repeat the check as it writes."""
        if op in _CAN_EXPECT:
            real, kind = locate(self._call.files, options.get("path") or options["source"], follow=False)
            if kind is Kind.FILE and not enclosing(real, self._reached):
                self._first[real] = options
        if op in ("write_text", "write_bytes", "write_json"):
            self._write(options)
        elif op in ("copy", "move"):
            source = self._real(options["source"], follow=False) if op == "move" else None
            self._arrive(options["destination"], source, overwrite=options.get("overwrite", False))
        elif op == "remove":
            self._remove(options["path"])
        elif op == "patch":
            self._patch(options["text"], options.get("root", "."))
        elif op == "symlink":
            link = self._real(options["path"], follow=False)
            with contextlib.suppress(TreeholdError):
                target = self._call.path(posixpath.join(parent(link), options["target"]), is_given=False)
                self._sources.append((link, self._real(target, follow=True)))
            self._reached.add(link)
        elif op in ("append_text", "append_bytes", "hardlink"):
            self._arrive(options["path"], None, overwrite=False, follow=op != "hardlink")
        else:
            self._reached.add(self._real(options.get("path") or options.get("root", "."), follow=True))

    def _write(self, options: Json) -> None:
        real, kind = locate(self._call.files, named := options["path"], follow=True)
        if kind is not Kind.DIRECTORY:
            self._check(named, real)
        if not enclosing(real, self._reached) and (kind is Kind.FILE or (kind is None and real == named)):
            options["expect"] = self._known.get(real, ABSENT)
        self._sources.append((real, None))
        self._reached.add(real)

    def _arrive(self, named: str, source: str | None, *, overwrite: bool, follow: bool = False) -> None:
        real = self._real(named, follow=follow)
        replaces = overwrite or enclosing(real, self._removed) is not None
        if replaces and real != source:
            self._check(named, real)
        if source is not None and source != real:
            self._sources += [(real, source), (source, None)]
            self._reached.add(source)
        elif source is None and (replaces or not follow):
            self._sources.append((real, None))
        self._reached.add(real)

    def _remove(self, named: str) -> None:
        origin = self._origin(real := self._real(named, follow=False))
        for path, version in self._known.items() if origin else ():
            if is_within(path, origin or "") and version_of(self._call.files, path) not in (version, None):
                self._refuse(named, _UNSEEN if path == origin else _UNSEEN_BENEATH)
        self._expect(origin)
        self._removed.add(real)
        self._reached.add(real)

    def _patch(self, text: str, root: str) -> None:
        def path(name: str | None) -> str | None:
            if name is None:
                return None
            is_host = path_layout(self._call.files).from_host(name) is not None
            found = self._call.path(spelled := name if is_host else join(root, name), is_given=False)
            self._call.given |= {spelled: name, found: name}
            return found

        self._reached.add(self._real(root, follow=True))
        # What is wrong with the patch is the library's to say.
        with contextlib.suppress(TreeholdError):
            for each in parse_patch(text):
                old, new = path(each.old_path), path(each.new_path)
                if old and (new is None or each.is_gone_after):
                    self._remove(old)
                elif new and old != new and (old is None or each.style != "unified"):
                    source = None if old is None or each.is_copy else self._real(old, follow=False)
                    self._arrive(new, source, overwrite=False)

    def _check(self, named: str, real: str) -> None:
        self._expect(origin := self._origin(real))
        for path in () if origin is None else files_beneath(self._call.files, origin):
            if path not in self._known or version_of(self._call.files, path) != self._known[path]:
                self._refuse(named, _UNSEEN if path == origin else _UNSEEN_BENEATH)
                break

    def _expect(self, path: str | None) -> None:
        if path in self._first and path in self._known:
            self._first[path]["expect"] = self._known[path]

    def _origin(self, path: str) -> str | None:
        for place, source in reversed(self._sources) if enclosing(path, self._reached) else ():
            if is_within(path, place):
                if source is None:
                    return None
                path = relocate(path, place, source)
        return path

    def _refuse(self, named: str, message: str) -> None:
        self.refusal = self.refusal or ToolError("conflict", message, named)

    def _real(self, path: str, *, follow: bool) -> str:
        return locate(self._call.files, path, follow=follow)[0]
