"""Running git's plumbing on temporary indexes, so that the repository gains only objects and one branch."""

import contextlib
import os
import shutil
import stat
import subprocess
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from treehold._errors import ExistsError, InvalidArgumentError, TreeholdError, UnsupportedError
from treehold._objects.blobs import Objects
from treehold._objects.entry import Entry, Kind
from treehold._paths.names import join, parent, self_and_ancestors

IGNORE_FILE = ".gitignore"
SUBMODULE_MODE = "160000"
_LINK_MODE = "120000"
_FILE_MODE = "100644"
_EXECUTABLE_MODE = "100755"
_REDIRECTING_VARIABLES = frozenset(
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"]
)
"""git sets these for its hooks. They could lead to another repository than the root's."""
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.splitIndex=false",  # A split index keeps its shared half in `.git`.
    "core.ignoreStat=false",
    "apply.ignoreWhitespace=no",
    "rerere.enabled=false",
    "i18n.commitEncoding=UTF-8",
)
_FALLBACK_NAME = "treehold"
_FALLBACK_EMAIL = "treehold@localhost"


class GitEntry(NamedTuple):
    """A file, link or submodule, as git's trees and index have it."""

    mode: str
    id: str


class WorkingTree(NamedTuple):
    """What `git add -A` makes of the root."""

    entries: dict[str, GitEntry]
    frozen: set[str]
    """The paths whose changes git has been told to overlook, with assume-unchanged or skip-worktree."""


class Plumbing:
    """The repository that holds a root. The paths that its methods take and return are relative to that root."""

    def __init__(self, root: str, scratch: str) -> None:
        """Find the repository. `scratch` is an empty directory for temporary files."""
        self._root = root
        self._scratch = scratch
        self._top = root
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if name not in _REDIRECTING_VARIABLES and not name.endswith("_PATHSPECS")
        }
        self._environment["GIT_OPTIONAL_LOCKS"] = "0"  # Or git could refresh the index of a submodule.
        found = self._run("rev-parse", "--show-toplevel", may_fail=True)
        if found.returncode:
            raise UnsupportedError(
                f"git finds no working tree here: {_reason(found)}",
                hint="Export needs a git repository. `git init` makes one.",
            )
        self._prefix = self._line("rev-parse", "--show-prefix")
        self._top = os.fsdecode(found.stdout).removesuffix("\n")
        self._git_directory = self._line("rev-parse", "--absolute-git-dir")
        self._trusts_modes = self._line("config", "--bool", "--default=true", "core.fileMode") == "true"
        self._environment["GIT_INDEX_FILE"] = os.path.join(scratch, "index")
        self._working_index = {"GIT_INDEX_FILE": os.path.join(scratch, "working-index")}
        for role in ("AUTHOR", "COMMITTER"):
            if self._run("var", f"GIT_{role}_IDENT", may_fail=True).returncode:
                self._environment[f"GIT_{role}_NAME"] = _FALLBACK_NAME
                self._environment[f"GIT_{role}_EMAIL"] = _FALLBACK_EMAIL

    # Branches and commits

    def check_new_branch(self, name: str) -> None:
        """Raise unless a branch of this name can be made without any effect on HEAD or on another branch."""
        ref = f"refs/heads/{name}"
        is_plain = name.isprintable() and not name.startswith("-") and name not in ("HEAD", "@")
        if not is_plain or self._run("check-ref-format", ref, may_fail=True).returncode:
            raise InvalidArgumentError(f"{name!r} is not a valid name for a git branch.")
        taken = self._line("for-each-ref", "--format=%(refname)", "refs/heads/").split("\n")
        # A branch that is checked out but has no commit yet is not among the refs.
        for line in self._line("worktree", "list", "--porcelain").split("\n"):
            if line.startswith("branch "):
                taken.append(line.removeprefix("branch "))
        for other in taken:
            if other == ref or other.startswith(ref + "/") or ref.startswith(other + "/"):
                raise ExistsError(
                    f"there is a branch {other.removeprefix('refs/heads/')!r} already.",
                    hint="Export only makes new branches. Choose another name.",
                )

    def create_branch(self, name: str, commit: str) -> None:
        """Make a branch. The empty old value has git refuse if somebody has made it meanwhile."""
        self._run("update-ref", "--no-deref", "-m", "treehold export", f"refs/heads/{name}", commit, "")

    def has_commit(self, commit: str) -> bool:
        """Return whether the repository has a commit with this hash."""
        found = self._run("rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}", may_fail=True)
        return not found.returncode

    def commit(self, tree: str, parent: str | None, message: str, time: float) -> str:
        """Add a commit, and return its hash."""
        parents = () if parent is None else ("-p", parent)
        date = {"GIT_AUTHOR_DATE": f"@{int(time)}"} if time else {}
        done = self._run(
            "commit-tree", "--no-gpg-sign", *parents, tree, input=message.encode(), variables=date
        )
        return done.stdout.decode().strip()

    # The real working tree

    def read_working_tree(self, *, without: Collection[str]) -> WorkingTree:
        """Add the root's files, but for some directories, to a copy of the index, and return what it then holds."""
        # The copy keeps the mtime, by which git knows which of its stat data it can trust.
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(os.path.join(self._git_directory, "index"), self._working_index["GIT_INDEX_FILE"])
        # git refuses to be given an ignored path, even as one to leave out.
        exclusions = [f":(exclude,literal){path}" for path in set(without) - self.ignored(without)]
        self._run("add", "--all", ".", *exclusions, directory=self._root, variables=self._working_index)
        listed = self._run(
            "ls-files", "-z", "-v", "--stage", directory=self._root, variables=self._working_index
        )
        working = WorkingTree({}, set())
        for line in _split(listed.stdout):
            fields, _, path = line.partition("\t")
            tag, mode, id, _ = fields.split()
            working.entries[path] = GitEntry(mode, id)
            if tag == "S" or tag.islower():
                working.frozen.add(path)
        return working

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Return those of these paths that git's ignore rules match now, whether or not they exist."""
        queries = {path: "./" + self._up_to_a_link(path) for path in paths}
        return self._check_ignore(queries, self._root, {})

    def ignored_under(self, paths: Collection[str], ignore_files: Mapping[str, bytes]) -> set[str]:
        """Return those of these paths that git would ignore if some `.gitignore` files had other contents."""
        contents = {self._prefix + path: content for path, content in ignore_files.items()}
        queries = {path: f"./{self._prefix}{path}" for path in paths}
        directories = {each for path in paths for each in self_and_ancestors(parent(self._prefix + path))}
        scratch_tree = os.path.join(self._scratch, "ignore-files")
        os.mkdir(scratch_tree)
        for directory in directories:
            path = join(directory, IGNORE_FILE)
            content = contents[path] if path in contents else _read_or_empty(os.path.join(self._top, path))
            if content:
                os.makedirs(os.path.join(scratch_tree, directory), exist_ok=True)
                Path(scratch_tree, path).write_bytes(content)
        variables = {"GIT_DIR": self._git_directory, "GIT_WORK_TREE": scratch_tree}
        ignored = self._check_ignore(queries, scratch_tree, variables)
        shutil.rmtree(scratch_tree)
        return ignored

    def filtered(self, paths: Iterable[str]) -> set[str]:
        """Return those of these paths that have a `filter` attribute now."""
        done = self._run(
            *("check-attr", "-z", "--stdin", "filter"),
            input=_join(paths),
            directory=self._root,
            variables=self._working_index,
        )
        fields = _split(done.stdout)
        pairs = zip(fields[::3], fields[2::3], strict=True)
        return {path for path, value in pairs if value not in ("unspecified", "unset")}

    # Building trees in the temporary index

    def start_from(self, commit: str | None) -> dict[str, GitEntry]:
        """Make the temporary index hold a commit, or nothing, and return its entries beneath the root."""
        self._run("read-tree", commit or "--empty")
        entries = {}
        for line in _split(self._run("ls-files", "-z", "--stage", directory=self._root).stdout):
            fields, _, path = line.partition("\t")
            mode, id, _ = fields.split()
            entries[path] = GitEntry(mode, id)
        return entries

    def put(self, entries: Mapping[str, GitEntry | None]) -> None:
        """Set paths in the temporary index. None removes one."""
        removed = [self._prefix + path for path, entry in entries.items() if entry is None]
        if removed:
            self._run("update-index", "--force-remove", "-z", "--stdin", input=_join(removed))
        lines = [f"{entry.mode} {entry.id}\t{self._prefix}{path}" for path, entry in entries.items() if entry]
        if lines:
            self._run("update-index", "-z", "--index-info", input=_join(lines))

    def put_stored(
        self, objects: Objects, entries: Mapping[str, Entry | None], filtered: Collection[str]
    ) -> None:
        """Set paths in the temporary index to stored files and links, converted as `git add` would convert them."""
        hashed: dict[str, GitEntry | None] = {}
        plain = {}
        for path, entry in entries.items():
            if entry is None:
                hashed[path] = None
            elif entry.kind is Kind.SYMLINK:
                hashed[path] = GitEntry(_LINK_MODE, self._hash(objects.read(entry.id), "--no-filters"))
            elif path in filtered:
                # A filter must run in the real working tree, because its command may be a relative path.
                is_executable = self._trusts_modes and entry.mode & stat.S_IXUSR
                id = self._hash(objects.read(entry.id), f"--path={self._prefix}{path}")
                hashed[path] = GitEntry(_EXECUTABLE_MODE if is_executable else _FILE_MODE, id)
            else:
                plain[self._prefix + path] = entry
        self.put(hashed)
        if plain:
            self._add_files(objects, plain)

    def apply_difference(self, old_tree: str, new_tree: str) -> str | None:
        """Merge the change between two trees into the temporary index. If it conflicts, return what git says."""
        patch = self._run("diff-tree", "-p", "--binary", "--full-index", "--no-renames", old_tree, new_tree)
        done = self._run(
            "apply", "--cached", "--3way", "--whitespace=nowarn", input=patch.stdout, may_fail=True
        )
        return _reason(done) if done.returncode else None

    def write_tree(self) -> str:
        """Add the temporary index's tree to the repository, and return its hash."""
        return self._line("write-tree")

    def _add_files(self, objects: Objects, files: Mapping[str, Entry]) -> None:
        """Have git add files from a temporary working tree, where it goes by the attributes in the index."""
        directory = os.path.join(self._scratch, "tree")
        for path, entry in files.items():
            host_path = os.path.join(directory, path)
            os.makedirs(os.path.dirname(host_path), exist_ok=True)
            with open(host_path, "xb") as file:
                file.writelines(objects.chunks(entry.id))
            os.chmod(host_path, stat.S_IRUSR | entry.mode & stat.S_IXUSR)
        self._run(
            *("update-index", "--add", "--replace", "-z", "--stdin"),
            input=_join(files),
            directory=directory,
            variables={"GIT_DIR": self._git_directory, "GIT_WORK_TREE": directory},
        )
        shutil.rmtree(directory)

    def _check_ignore(
        self, queries: Mapping[str, str], directory: str, variables: Mapping[str, str]
    ) -> set[str]:
        """Return the keys of those queries that name an ignored path."""
        done = self._run(
            *("check-ignore", "--no-index", "-z", "--stdin"),
            input=_join(set(queries.values())),
            directory=directory,
            variables=variables,
            may_fail=True,
        )
        if done.returncode > 1:  # 1 means that nothing is ignored.
            raise _failure("check-ignore", done)
        matched = set(_split(done.stdout))
        return {path for path, query in queries.items() if query in matched}

    def _hash(self, content: bytes, option: str) -> str:
        return self._run("hash-object", "-w", "--stdin", option, input=content).stdout.decode().strip()

    def _up_to_a_link(self, path: str) -> str:
        """Cut a path at the first name that is a symlink now, because git refuses to look beyond one."""
        for ancestor in reversed(list(self_and_ancestors(path))):
            if os.path.islink(os.path.join(self._root, ancestor)):
                return ancestor
        return path

    def _line(self, *arguments: str) -> str:
        return os.fsdecode(self._run(*arguments).stdout).removesuffix("\n")

    def _run(
        self,
        *arguments: str,
        input: bytes = b"",
        directory: str | None = None,
        variables: Mapping[str, str] | None = None,
        may_fail: bool = False,
    ) -> "subprocess.CompletedProcess[bytes]":
        """Run git, by default at the top of the working tree."""
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        try:
            done = subprocess.run(
                ["git", *settings, *arguments],
                input=input,
                capture_output=True,
                cwd=directory or self._top,
                env={**self._environment, **(variables or {})},
            )
        except OSError as error:
            raise UnsupportedError(
                f"git cannot be run: {error.strerror}.", hint="Export needs git."
            ) from error
        if done.returncode and not may_fail:
            raise _failure(arguments[0], done)
        return done


def _failure(command: str, done: "subprocess.CompletedProcess[bytes]") -> TreeholdError:
    return TreeholdError(f"`git {command}` failed: {_reason(done)}", hint="No branch was made.")


def _read_or_empty(host_path: str) -> bytes:
    try:
        return Path(host_path).read_bytes() if os.path.isfile(host_path) else b""
    except OSError:
        return b""


def _reason(done: "subprocess.CompletedProcess[bytes]") -> str:
    return " ".join(done.stderr.decode(errors="replace").split())


def _join(texts: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(text) + b"\0" for text in texts)


def _split(data: bytes) -> list[str]:
    return os.fsdecode(data).split("\0")[:-1]
