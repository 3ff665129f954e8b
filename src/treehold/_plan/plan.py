"""Comparing a mutable tree with its source, to get deltas for history and actions for the writer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from stat import S_IWUSR

from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import MAX_IGNORE_FILE_SIZE
from treehold._errors import NotPermittedError, UnsupportedError
from treehold._objects.diff import flatten
from treehold._objects.entry import (
    UNSEEN,
    Delta,
    Entry,
    ExclusionReason,
    Kind,
    Move,
    is_saved_file,
    same_content,
)
from treehold._objects.renames import Relocation
from treehold._paths.names import ROOT, enclosing, join, parent, relocate, split
from treehold._plan.host_mounts import check_holds_no_mount, mount_point_error, moves_that_must_copy
from treehold._plan.mutable_tree import MutableTree, Node
from treehold._results.skipped import Note, NoteKind
from treehold._store.tables.journal import Action, Batch, Op

_WHY_UNSAVED = {
    ExclusionReason.REPOSITORY: "it is a repository's own data, which treehold never writes",
    ExclusionReason.STORE: "it is treehold's store, or is mounted elsewhere",
    ExclusionReason.SPECIAL: "it is a device, a socket or a FIFO, which cannot be saved",
}

_Visit = tuple[str, Node | None, str | None]
"""A path to plan, its node, and the source's path for whatever would be there had this path not been changed."""


@dataclass
class Plan:
    """All that one batch changes."""

    source: DiskCache
    """The files as they were when the plan was made."""
    deltas: list[Delta] = field(default_factory=list)
    """Each path that changes, in order. This includes every path that a move takes along."""
    moves: list[Move] = field(default_factory=list)
    """The entries that are renamed."""
    actions: list[Action] = field(default_factory=list)
    """What the writer must do, in no order. Removals name paths as they are before the batch, the rest as after."""
    hard_link_groups: list[tuple[str | None, list[str]]] = field(default_factory=list)
    """For each file that gets hard links: the path that it has already, or None; and its new paths."""
    ignored_directory_modes: dict[str, Entry] = field(default_factory=dict)
    """Ignored directories whose modes change. The deltas show them as saved, but their children are unknown."""
    notes: list[Note] = field(default_factory=list)
    """Side effects that the caller should be told about."""
    rewritten: set[str] = field(default_factory=set)
    """The files that were given whole new content, rather than edited."""
    stage: Callable[[Batch], None] | None = None
    """Does the writer's staging instead, for new content that is not in the store yet. It must put it there too."""


def make_plan(tree: MutableTree) -> Plan:
    """Return the plan that makes the tree's source match the tree. What it removes or replaces is saved first.

    Raises:
        NotPermittedError: Something would be removed or replaced that cannot be saved, or is a mount point.
        UnsupportedError: A hard link would lead to another host mount.
    """
    mount_points = tree.source.host_mount_points()
    if mount_points:
        for path in moves_that_must_copy(tree, mount_points):
            _copy_instead_of_moving(tree, path)
    return _Planner(tree, mount_points).plan()


def check_saved(top: str, path: str, entry: Entry) -> None:
    """Raise unless an entry is saved. It is at `path`, at or beneath the `top` that is about to be removed."""
    if entry.is_saved:
        return
    exclusion = entry.exclusion or ExclusionReason.UNREADABLE
    reason = _WHY_UNSAVED.get(exclusion, "it cannot be read, so it cannot be saved")
    if path != top:
        reason = f"it holds {relocate(path, top, ROOT)}, and {reason}"
    raise NotPermittedError(f"cannot be removed or replaced: {reason}.", path=top)


def _copy_instead_of_moving(tree: MutableTree, top: str) -> None:
    """Make a moved entry and all beneath it new, so that they are created here and removed where they were."""
    nodes = []
    for path, _ in list(tree.walk(top)):
        entry = tree.save_entry(path)
        node = tree.node(path)
        assert entry is not None and node is not None
        if not entry.is_directory:  # The removal checks whether a directory can be saved.
            check_saved(top, path, entry)
        nodes.append(node)
    for node in nodes:
        node.entry = node.entry.with_exclusion(None)
        node.origin = None


class _Planner:
    """Visits the nodes that were read or changed.

    A `path` is where something is after the batch, and an `old_path` is where something is in the source.
    """

    def __init__(self, tree: MutableTree, mount_points: set[str]) -> None:
        self._tree = tree
        self._mount_points = mount_points
        self._source = tree.source
        self._plan = Plan(tree.source, moves=list(_find_moves(tree.root)), rewritten=tree.rewritten)
        self._relocation = Relocation(self._plan.moves)
        self._before: dict[str, Entry] = {}
        self._after: dict[str, Entry] = {}
        self._removed: set[str] = set()
        # These two are by the `id()` of a hard-link group's list.
        self._new_links: dict[int, list[str]] = {}
        self._existing_link: dict[int, str] = {}

    def plan(self) -> Plan:
        """Build the plan. Call this only once."""
        stack: list[_Visit] = [(ROOT, self._tree.root, ROOT)]
        while stack:
            stack += self._visit(*stack.pop())
        for move in self._plan.moves:
            self._list_moved_paths(move.source)
        self._apply_planned_gitignores()
        paths = sorted(self._before.keys() | self._after.keys())
        self._plan.deltas = [Delta(path, self._before.get(path), self._after.get(path)) for path in paths]
        self._plan.hard_link_groups = [
            (self._existing_link.get(group), paths) for group, paths in self._new_links.items()
        ]
        self._check_links_stay_in_mounts()
        return self._plan

    def _visit(self, path: str, node: Node | None, old_path: str | None) -> Iterator[_Visit]:
        """Plan one path, and yield what is to be visited beneath it."""
        old = None if old_path is None else self._source.entry(old_path)
        if old_path in self._relocation.destinations:
            old = None  # It is moved away, so it needs no removal.

        if node is not None and path in self._relocation.sources:
            if old_path is not None and old is not None:
                self._remove(old_path)
            old_path = self._relocation.sources[path]
            if old_path in self._mount_points:
                raise mount_point_error(old_path, old_path)
            old = self._source.entry(old_path)
            self._plan.actions.append(Action(Op.MOVE, path, old, source=old_path))

        if old_path is None or old is None:
            if node is not None:
                yield from self._create(path, node)
        elif node is None:
            self._remove(old_path)
        elif node.entry.is_directory != old.is_directory:
            self._remove(old_path)
            yield from self._create(path, node)
        else:
            self._change(path, node, old_path, old)
            if old.is_directory:
                # A directory that was removed and made again stays, but keeps none of its old children.
                old_names = self._source.names(old_path) if node.origin is None else ()
                for name in node.children.keys() | old_names:
                    yield join(path, name), node.children.get(name), join(old_path, name)

    def _change(self, path: str, node: Node, old_path: str, old: Entry) -> None:
        """Plan the replacement or the `chmod` of an entry that stays, if it needs either."""
        new = node.entry
        if new.id and not old.id:
            old = self._save(old_path)
        is_new_link = node.hard_link_group is not None and node.origin is None
        # A change of mode in place would reach the file's other hard links too.
        is_split = old.mode != new.mode and bool(new.id) and self._source.stats[old_path].links > 1
        is_mounted = old_path in self._mount_points
        is_replaced = is_new_link or (is_split and not is_mounted) or not same_content(old, new)
        if node.hard_link_group is not None:
            if is_replaced:
                self._new_links.setdefault(id(node.hard_link_group), []).append(path)
            else:
                self._existing_link[id(node.hard_link_group)] = old_path

        if is_replaced and is_mounted:
            if is_new_link or old.kind is not Kind.FILE or new.kind is not Kind.FILE:
                raise mount_point_error(old_path, old_path)
            self._replace_in_place(path, old_path, old, new)
        elif is_replaced:
            self._plan.actions.append(Action(Op.REPLACE, path, old, new, old_path))
            if self._source.stats[old_path].links > 1:
                self._plan.notes.append(Note(path, NoteKind.HARD_LINK_SPLIT))
        elif old.mode != new.mode and new.kind is not Kind.SYMLINK:
            self._plan.actions.append(Action(Op.CHMOD, path, old, new, old_path))
        else:
            return

        if old.is_directory and old.exclusion is not ExclusionReason.UNREADABLE:
            if old.exclusion is not None:
                self._plan.ignored_directory_modes[path] = old.with_mode(new.mode)
            old = Entry(old.kind, old.mode)
            new = Entry(new.kind, new.mode)
        self._before[old_path] = old
        self._after[path] = self._with_exclusion_at(path, new)

    def _replace_in_place(self, path: str, old_path: str, old: Entry, new: Entry) -> None:
        """Plan writing over a bind-mounted file. A new mode is set before or after that, whichever lets us write."""
        actions = self._plan.actions
        writing_mode = old.mode if old.mode & S_IWUSR else new.mode
        old_while_writing = old.with_mode(writing_mode)
        new_while_writing = new.with_mode(writing_mode)
        if old.mode != writing_mode:
            actions.append(Action(Op.CHMOD, path, old, old_while_writing, old_path))
        actions.append(
            Action(Op.REPLACE, path, old_while_writing, new_while_writing, old_path, in_place=True)
        )
        if new.mode != writing_mode:
            actions.append(Action(Op.CHMOD, path, new_while_writing, new, old_path))

    def _check_links_stay_in_mounts(self) -> None:
        for existing, paths in self._plan.hard_link_groups:
            mount = enclosing(existing or paths[0], self._mount_points)
            for path in paths:
                if enclosing(path, self._mount_points) != mount:
                    raise UnsupportedError(
                        "a hard link cannot lead to another mount, such as a container's volume or bind-mounted file.",
                        path=path,
                        hint="Make a copy or a symbolic link instead.",
                    )

    def _create(self, top: str, top_node: Node) -> Iterator[_Visit]:
        """Plan a new subtree as one action, and yield the entries that are moved into it afterwards."""
        entries: dict[str, Entry] = {}
        stack = [(top, top_node)]
        while stack:
            path, node = stack.pop()
            if path in self._relocation.sources and path != top:
                yield path, node, None
                continue
            if node.hard_link_group is not None:
                self._new_links.setdefault(id(node.hard_link_group), []).append(path)
            entries[relocate(path, top, ROOT)] = node.entry.with_exclusion(None)
            self._after[path] = self._with_exclusion_at(path, node.entry)
            stack += [(join(path, name), child) for name, child in node.children.items() if child]
        # Grafting onto something that is not a directory makes every directory whole, with no unseen children.
        subtree = self._tree.trees.graft(UNSEEN.with_exclusion(ExclusionReason.SPECIAL), entries)
        self._plan.actions.append(Action(Op.CREATE, top, after=subtree))

    def _remove(self, old_path: str) -> None:
        """Plan the removal of an entry with all beneath it."""
        check_holds_no_mount(old_path, self._mount_points)
        check_holds_no_mount(old_path, self._source.unlisted_mount_points(old_path))
        covered = self._source.load_subtree(old_path)
        saved = self._save(old_path)
        self._plan.actions.append(Action(Op.REMOVE, old_path, saved))
        self._removed.add(old_path)
        # Everything was saved, whatever the ignore rules say. History must still tell what they said.
        in_snapshot = {} if covered is None else dict(flatten(self._tree.trees, covered, old_path))
        for path, entry in flatten(self._tree.trees, saved, old_path):
            exclusion = in_snapshot[path].exclusion if path in in_snapshot else ExclusionReason.IGNORED
            self._before[path] = entry if entry.is_directory else entry.with_exclusion(exclusion)

    def _save(self, old_path: str) -> Entry:
        """Save an entry with all beneath it that is not moved away, or raise if that is impossible."""
        saved = self._source.save_entry(old_path, self._relocation.destinations)
        for path, entry in flatten(self._tree.trees, saved, old_path):
            check_saved(old_path, path, entry)
        return saved

    def _list_moved_paths(self, source: str) -> None:
        """Add to the deltas every path that a move takes along."""
        destination = self._relocation.destinations[source]
        departures = self._removed | self._relocation.destinations.keys()
        for path, entry in flatten(self._tree.trees, self._source.load_subtree(source) or UNSEEN, source):
            if enclosing(path, departures) == source:
                self._before.setdefault(path, entry)
                self._after.setdefault(relocate(path, source, destination), entry)

    def _apply_planned_gitignores(self) -> None:
        """Mark the new files that the batch itself ignores, so that history never holds them as ordinary ones."""
        texts = {
            parent(path): self._tree.trees.buffer.read(entry.id)
            for path, entry in self._after.items()
            if split(path)[1] == ".gitignore" and is_saved_file(entry) and entry.size <= MAX_IGNORE_FILE_SIZE
        }
        if not texts:
            return
        coverage = self._source.coverage.with_gitignores(texts)
        moved = self._relocation.sources.keys()
        for path, entry in self._after.items():
            if (
                entry.id
                and entry.exclusion is None
                and path not in self._before
                and enclosing(parent(path), texts) is not None
                and enclosing(path, moved) is None
            ):
                self._after[path] = entry.with_exclusion(self._source.exclusion_for(path, entry, coverage))

    def _with_exclusion_at(self, path: str, entry: Entry) -> Entry:
        """Return an entry with the exclusion reason that the ignore rules give it at a path."""
        return entry.with_exclusion(self._source.exclusion_for(path, entry)) if entry.id else entry


def _find_moves(root: Node) -> Iterator[Move]:
    """Yield a move for each node that is not where its parent's origin would put it."""
    stack: list[tuple[str, Node, str | None]] = [(ROOT, root, ROOT)]
    while stack:
        path, node, expected_origin = stack.pop()
        if node.origin is not None and node.origin != expected_origin:
            yield Move(node.origin, path)
        for name, child in node.children.items():
            if child is not None:
                expected_origin = None if node.origin is None else join(node.origin, name)
                stack.append((join(path, name), child, expected_origin))
