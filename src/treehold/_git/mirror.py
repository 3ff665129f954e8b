"""Making a private repository for a checkout. It has its own index and refs, and borrows the parent's objects."""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from treehold._git.config import ConfigFile, IncludeContext, Setting, format_setting, read_config
from treehold._git.repository import Repository
from treehold._git.rules import SHARED_PATHS_END, SHARED_PATHS_START
from treehold._paths.ignore_patterns import literal_pattern

_NEVER_COPIED = re.compile(
    r"objects|hooks|worktrees|modules|lfs|annex|commondir|gitdir|locked|gc\.(pid|log)|fsmonitor--daemon.*"
)
"""git-lfs finds the parent's `lfs` through the alternate. Each submodule gets a repository of its own."""
_OF_ONE_WORKTREE = re.compile(
    r"[A-Z_]+|index|sharedindex\..*|config\.worktree|rebase-(merge|apply)|sequencer"
)
_ALWAYS_COPIED = re.compile(r"packed-refs|shallow|refs|reftable|logs|info|config|" + _OF_ONE_WORKTREE.pattern)
# Any other entry, such as the key of a filter, is copied only if it is within these limits.
_MAX_OTHER_BYTES = 16 << 20
_MAX_OTHER_FILES = 1000

# The parent's settings may name its own working tree, or have git start a daemon that would outlive the draft.
_OVERRIDES: list[Setting] = [
    ("core.bare", "false"),
    ("core.fsmonitor", "false"),
    ("core.worktree", ".."),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
]
_SPARSE_OVERRIDES: list[Setting] = [
    ("core.sparsecheckout", "true"),
    ("core.sparsecheckoutcone", "false"),
    ("index.sparse", "false"),
    ("sparse.expectfilesoutsideofpatterns", "true"),
]


def mirror_repository(
    original: Repository, destination: str, final_path: str, excluded: Iterable[str]
) -> bool:
    """Copy a repository, without its objects and hooks, into a new directory that is to become a `.git`.

    If the root is below the repository's top, the copy is a sparse checkout of the root.

    Args:
        original: The parent's repository.
        destination: The directory to make.
        final_path: Where that directory will be moved to.
        excluded: Paths from the top of the working tree that the new repository is to ignore.

    Returns:
        False if the repository is not on this machine, or if a sparse checkout is needed and git cannot make it.
    """
    directories = original.host_directories()
    if directories is None:
        return False
    own, common = map(Path, directories)
    new = Path(destination)
    borrow_objects(str(common), new)
    _copy_state(own, common, new)
    for name in ("refs", "info"):
        (new / name).mkdir(exist_ok=True)

    settings = [*_settings_tied_to_location(original, new, final_path), *_OVERRIDES]
    if original.prefix:
        settings += _SPARSE_OVERRIDES
    text = os.fsencode("\n" + "".join(map(format_setting, settings)))
    _append(new / "config", text)
    if (new / "config.worktree").exists():
        _append(new / "config.worktree", text)
    if patterns := "".join(f"{literal_pattern(path)}\n" for path in excluded):
        _append(new / "info/exclude", SHARED_PATHS_START + os.fsencode(patterns) + SHARED_PATHS_END)
    return not original.prefix or _restrict_to(original.prefix, new)


def borrow_objects(common_directory: str, new: Path) -> None:
    """Make the parent's object directory the alternate of a repository."""
    (new / "objects/info").mkdir(parents=True, exist_ok=True)
    parent_objects = os.path.realpath(common_directory) + "/objects"
    (new / "objects/info/alternates").write_bytes(_quote(parent_objects) + b"\n")


def _copy_state(own: Path, common: Path, new: Path) -> None:
    """Copy what all worktrees share, and over it what the parent's worktree keeps for itself."""
    is_linked_worktree = not own.samefile(common)
    for entry in _entries_to_copy(common):
        if not (is_linked_worktree and _OF_ONE_WORKTREE.fullmatch(entry.name)):
            _copy(entry, new / entry.name)
    if not is_linked_worktree:
        return
    for name in ("logs/HEAD", "info/sparse-checkout"):
        (new / name).unlink(missing_ok=True)
    for entry in _entries_to_copy(own):
        if entry.name != "reftable":
            _copy(entry, new / entry.name)
        elif (entry / "tables.list").exists():
            _stack_reftables(entry, new / "reftable")


def _entries_to_copy(directory: Path) -> Iterator[Path]:
    for entry in directory.iterdir():
        if _NEVER_COPIED.fullmatch(entry.name) or entry.suffix == ".lock":
            continue
        if _ALWAYS_COPIED.fullmatch(entry.name) or _is_small(entry):
            yield entry


def _is_small(top: Path) -> bool:
    size = 0
    queue = [top]
    for entry in queue:  # The loop also visits what is appended meanwhile.
        with contextlib.suppress(FileNotFoundError):
            if not os.access(entry, os.R_OK):
                return False
            if entry.is_dir():
                queue += entry.iterdir()
            else:
                size += entry.stat().st_size
        if size > _MAX_OTHER_BYTES or len(queue) > _MAX_OTHER_FILES:
            return False
    return True


def _settings_tied_to_location(original: Repository, new: Path, final_path: str) -> Iterator[Setting]:
    """Yield the settings that make up for the copy's being elsewhere.

    These are the ones that the parent gets from `includeIf "gitdir:…"` or from a relative include, and the
    meaning of each remote whose URL is a relative path.
    """
    head = original.head()
    files = [
        ConfigFile((new / name).read_bytes(), os.path.join(final_path, name))
        for name in ("config", "config.worktree")
        if (new / name).exists()
    ]
    of_copy = set(
        read_config(files, IncludeContext(final_path, lambda: head.branch if head else "")).settings
    )
    missing_keys = set()
    for key, value in original.config.settings:
        # Once a value is repeated, those that were stronger must follow it again.
        is_missing = key in missing_keys or (key, value) not in of_copy
        if is_missing and not key.startswith(("include.", "includeif.")):
            missing_keys.add(key)
            yield key, value
        if value and re.fullmatch(r"remote\..*\.(push)?url", key) and value.startswith("../"):
            target = os.path.normpath(os.path.join(original.working_tree.host_path() or "", value))
            if "\n" not in target:
                yield f"url.{target}{'/' if value.endswith('/') else ''}.insteadof", value


def _restrict_to(prefix: str, new: Path) -> bool:
    """Make a repository overlook all that is outside one directory, and return whether git could do that."""
    import subprocess

    (new / "info/sparse-checkout").write_bytes(os.fsencode(literal_pattern(prefix) + "\n"))
    directory = ""
    for name in prefix.removesuffix("/").split("/"):
        patterns = f"\n{literal_pattern(directory)}*\n!{literal_pattern(directory + name)}/\n"
        _append(new / "info/exclude", os.fsencode(patterns))
        directory += name + "/"

    # With no hooks and an empty working tree, git runs nothing that the repository names.
    empty = new / "treehold-empty"
    empty.mkdir()
    command = ["git", f"--git-dir={new}", f"--work-tree={empty}", "-c", f"core.hooksPath={os.devnull}"]
    command += ["-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}

    def git(*arguments: str, input: bytes = b"") -> bytes:
        return subprocess.run(
            [*command, *arguments], cwd=empty, env=environment, input=input, capture_output=True, check=True
        ).stdout

    try:
        entries = [record.split(b"\t", 1) for record in git("ls-files", "--stage", "-z").split(b"\0")[:-1]]
        inside = os.fsencode(prefix)
        # An entry that is in conflict cannot have the flag.
        outside = [path for fields, path in entries if fields.endswith(b" 0") and not path.startswith(inside)]
        git(
            "update-index",
            "--skip-worktree",
            "-z",
            "--stdin",
            input=b"".join(path + b"\0" for path in outside),
        )
    except (OSError, subprocess.CalledProcessError):
        return False
    empty.rmdir()
    return True


def _stack_reftables(source: Path, destination: Path) -> None:
    """Put the reftables in which a linked worktree keeps its HEAD on top of the common ones."""
    table_list = (source / "tables.list").read_bytes()
    for name in map(os.fsdecode, table_list.split()):
        _copy(source / name, destination / name)
    _append(destination / "tables.list", table_list)


def _copy(source: Path, destination: Path) -> None:
    """Copy a file with its mode and times, or a directory without git's lock files, if it exists.

    Symlinks are followed, because a write through a copied link would reach the parent's file.
    """
    with contextlib.suppress(FileNotFoundError):  # git may be deleting files there right now.
        if source.is_dir():
            destination.mkdir(exist_ok=True)
            for child in source.iterdir():
                if child.suffix != ".lock":
                    _copy(child, destination / child.name)
        elif source.is_file():
            found = source.stat()
            shutil.copyfile(source, destination)
            os.utime(destination, ns=(found.st_atime_ns, found.st_mtime_ns))
            with contextlib.suppress(PermissionError):  # Some disks keep no modes.
                destination.chmod(stat.S_IMODE(found.st_mode) & 0o777 | stat.S_IRUSR | stat.S_IWUSR)


def _append(file: Path, data: bytes) -> None:
    with open(file, "ab") as output:
        output.write(data)


def _quote(path: str) -> bytes:
    """Quote a path as git reads it from a line of a file, in the style of C."""
    escaped = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    return b'"' + escaped + b'"'
