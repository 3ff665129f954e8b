"""Finding the links and paths in a tree whose meaning depends on where the tree lies.

A *reference* is the target of a symlink, or a path in a file that build tools read, such as `Cargo.toml`. Only
those that leave the root or are absolute are of interest. A relative one is given from the root, as `../lib`.
"""

import os
import re
from collections.abc import Iterator

from treehold._objects.blobs import in_batches
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Entry, Kind
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT, join, parent, split

References = dict[str, list[str]]
"""The references of each path that has any."""

_MANIFEST_NAME = re.compile(
    r"(package|composer|deno|[tj]sconfig.*)\.json|(Cargo|pyproject|uv)\.toml|go\.(mod|work)|requirements.*\.txt"
    r"|Gemfile|(pubspec|pnpm-workspace|(docker-)?compose.*)\.ya?ml|settings\.gradle(\.kts)?|pom\.xml"
    r"|.*\.[cf]sproj|Package\.swift|mix\.exs"
)
_ROOT_MANIFEST_NAME = re.compile(r"Makefile|CMakeLists\.txt|justfile|\.env.*")
"""A large tree has thousands of these, so they are read only in the root."""
_PATH = re.compile(
    rb"""(?<![\w./$}):*+-])(?:\w+:)?((?:\./)?\.\./[^\s"'`,;:()<>\[\]{}*$]+|/[^\s"'`,;:()<>]+)"""
)
_MAX_FILE_BYTES = 1 << 20


def find_references(trees: Trees, tree: Entry, root: str | None) -> References:
    """Return the references in a tree whose root is at the host path `root`."""
    found = {}
    stack = [(ROOT, tree)]
    while stack:
        directory, entry = stack.pop()
        # This runs for every entry, so it builds a path only where it needs one.
        for name, child in trees.read(entry.id).entries.items():
            if child.kind is Kind.DIRECTORY:
                if child.id:
                    stack.append((join(directory, name), child))
            elif child.kind is Kind.SYMLINK or directory == ROOT or _MANIFEST_NAME.fullmatch(name):
                path = join(directory, name)
                if references := _references_of(trees, path, child, root):
                    found[path] = references
    return found


def update_references(
    trees: Trees, known: References, old: Entry, new: Entry, root: str | None
) -> References:
    """Return the references in `new`, given those in `old`. Only what differs is read."""
    found = dict(known)
    for path, _, after in diff_trees(trees, old, new):
        found.pop(path, None)
        if after is not None and (references := _references_of(trees, path, after, root)):
            found[path] = references
    return {path: references for path, references in found.items() if trees.lookup(new, path)}


def changes_containing(trees: Trees, old: Entry, new: Entry, text: str) -> Iterator[str]:
    """Yield the links and small files that are new or changed in `new`, and that hold a text."""
    needle = os.fsencode(text)
    changed = [
        (path, after)
        for path, before, after in diff_trees(trees, old, new)
        if after is not None
        and after.id
        and not after.is_directory
        and len(needle) <= after.size <= _MAX_FILE_BYTES
        and (before is None or before.id != after.id)
    ]
    for batch in in_batches(changed, lambda path_and_entry: path_and_entry[1].size):
        contents = trees.objects.read_small({entry.id for _, entry in batch})
        for path, entry in batch:
            if needle in (contents.get(entry.id) or trees.objects.read(entry.id)):
                yield path


def _references_of(trees: Trees, path: str, entry: Entry, root: str | None) -> list[str]:
    """Return an entry's relative references that leave the root, and its absolute ones that lead into it."""
    directory, name = split(path)
    if not entry.id or entry.is_directory or entry.size > _MAX_FILE_BYTES:
        return []
    if entry.kind is Kind.SYMLINK:
        targets = [trees.objects.read(entry.id)]
    elif _MANIFEST_NAME.fullmatch(name) or (directory == ROOT and _ROOT_MANIFEST_NAME.fullmatch(name)):
        targets = _PATH.findall(trees.objects.read(entry.id))
    else:
        return []
    references = set()
    for target in map(os.fsdecode, targets):
        if "\0" in target:
            continue
        resolved = os.path.normpath(os.path.join(parent(path), re.sub(r"^/+", "/", target)))
        if f"{resolved}/".startswith("../") or (root and f"{resolved}/".startswith(f"{root}/")):
            references.add(resolved)
    return sorted(references)
