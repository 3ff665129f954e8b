"""What a draft differs in from its source: as deltas for history, and as actions for the writer."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from treehold._disk.disk_cache import DiskCache
from treehold._errors import NotPermittedError
from treehold._objects.diff import flatten
from treehold._objects.entry import UNSEEN, Delta, Entry, ExclusionReason, Kind, Move, same_content
from treehold._objects.renames import Relocation
from treehold._paths.names import ROOT, enclosing, join, relocate
from treehold._plan.mutable_tree import MutableTree, Node
from treehold._results.skipped import Note, NoteKind
from treehold._store.tables.journal import Action, Op

_WHY_NOT = {
    ExclusionReason.REPOSITORY: "it is a repository's own data, which treehold never writes",
    ExclusionReason.STORE: "it is treehold's store, or is mounted elsewhere",
    ExclusionReason.SPECIAL: "it is a device, a socket or a FIFO, which cannot be saved",
}


@dataclass
class Plan:
    source: DiskCache
    deltas: list[Delta] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    """Removals name paths as they are before the batch, the rest as they are after it. In no order."""
    hard_link_groups: list[tuple[str | None, list[str]]] = field(default_factory=list)
    """Paths that are to be hard links to one file: that which is there already, or None; then the new ones."""
    unentered: dict[str, Entry] = field(default_factory=dict)
    """Ignored directories whose modes change. The deltas show them as saved, but their children are unknown."""
    notes: list[Note] = field(default_factory=list)


def make_plan(tree: MutableTree) -> Plan:
    return _Planner(tree).plan()


def refuse_unsaved(top: str, path: str, entry: Entry) -> None:
    """`path`, which is `top` or lies beneath it, is about to go."""
    if not entry.is_saved:
        why = _WHY_NOT.get(
            entry.exclusion or ExclusionReason.UNREADABLE, "it cannot be read, so it cannot be saved"
        )
        holder = "" if path == top else f"it holds {relocate(path, top, ROOT)}, and "
        raise NotPermittedError(f"cannot be removed or replaced: {holder}{why}.", path=top)


class _Planner:
    def __init__(self, tree: MutableTree) -> None:
        self._tree = tree
        self._source = tree.source
        self._plan = Plan(tree.source, moves=list(_moves(tree.root)))
        self._relocation = Relocation(self._plan.moves)
        self._before: dict[str, Entry] = {}
        self._after: dict[str, Entry] = {}
        self._removed: set[str] = set()
        self._hard_links: dict[int, list[str]] = {}
        self._linked_to: dict[int, str] = {}

    def plan(self) -> Plan:
        stack: list[tuple[str, Node | None, str | None]] = [(ROOT, self._tree.root, ROOT)]
        while stack:
            stack += self._visit(*stack.pop())
        for move in self._plan.moves:
            self._carry(move.source)
        paths = sorted(self._before.keys() | self._after.keys())
        self._plan.deltas = [Delta(path, self._before.get(path), self._after.get(path)) for path in paths]
        self._plan.hard_link_groups = [
            (self._linked_to.get(group), paths) for group, paths in self._hard_links.items()
        ]
        return self._plan

    def _visit(
        self, path: str, node: Node | None, place: str | None
    ) -> Iterator[tuple[str, Node | None, str | None]]:
        """Plan one path, and yield its children. `place` is where the source has what this path had."""
        old = None if place is None else self._source.entry(place)
        if place in self._relocation.destinations:
            old = None
        if node is not None and path in self._relocation.sources:
            if place is not None and old is not None:
                self._remove(place)
            place = self._relocation.sources[path]
            old = self._source.entry(place)
            self._plan.actions.append(Action(Op.MOVE, path, old, source=place))
        is_kept = node is not None and old is not None and node.entry.is_directory == old.is_directory
        if place is not None and old is not None and not is_kept:
            self._remove(place)
        if node is None:
            return
        if place is None or old is None or not is_kept:
            yield from self._create(path, node)
            return
        self._change(path, node, place, old)
        if old.is_directory:
            # A directory that was removed and made again stays, but keeps none of its old children.
            names = node.children.keys() | (self._source.names(place) if node.origin is None else ())
            for name in names:
                yield join(path, name), node.children.get(name), join(place, name)

    def _change(self, path: str, node: Node, place: str, old: Entry) -> None:
        new = node.entry
        if new.id and not old.id:
            old = self._saved(place)
        is_new_link = node.hard_link_group is not None and node.origin is None
        # A change of mode in place would reach its other names too.
        is_split = old.mode != new.mode and bool(new.id) and self._source.stats[place].links > 1
        is_replaced = is_new_link or is_split or not same_content(old, new)
        if node.hard_link_group is not None:
            if is_replaced:
                self._hard_links.setdefault(id(node.hard_link_group), []).append(path)
            else:
                self._linked_to[id(node.hard_link_group)] = place
        if is_replaced:
            self._plan.actions.append(Action(Op.REPLACE, path, old, new, place))
            if self._source.stats[place].links > 1:
                self._plan.notes.append(Note(path, NoteKind.HARD_LINK_SPLIT))
        elif old.mode != new.mode and new.kind is not Kind.SYMLINK:
            self._plan.actions.append(Action(Op.CHMOD, path, old, new, place))
        else:
            return
        if old.is_directory and old.exclusion is not ExclusionReason.UNREADABLE:
            if old.exclusion is not None:
                self._plan.unentered[path] = old.with_mode(new.mode)
            old, new = Entry(old.kind, old.mode), Entry(new.kind, new.mode)
        self._before[place], self._after[path] = old, self._classified(path, new)

    def _create(self, path: str, node: Node) -> Iterator[tuple[str, Node | None, str | None]]:
        """New entries are staged as one subtree. What is moved into it comes afterwards."""
        entries: dict[str, Entry] = {}
        stack = [(path, node)]
        while stack:
            inner, each = stack.pop()
            if inner in self._relocation.sources and inner != path:
                yield inner, each, None
                continue
            if each.hard_link_group is not None:
                self._hard_links.setdefault(id(each.hard_link_group), []).append(inner)
            entries[relocate(inner, path, ROOT)] = each.entry.with_exclusion(None)
            self._after[inner] = self._classified(inner, each.entry)
            stack += [(join(inner, name), child) for name, child in each.children.items() if child]
        # Grafting onto a file makes every directory a whole one, with no unseen children.
        staged = self._tree.trees.graft(UNSEEN.with_exclusion(ExclusionReason.SPECIAL), entries)
        self._plan.actions.append(Action(Op.CREATE, path, after=staged))

    def _remove(self, place: str) -> None:
        covered = self._source.load_subtree(place)
        saved = self._saved(place)
        self._plan.actions.append(Action(Op.REMOVE, place, saved))
        self._removed.add(place)
        exclusions = {} if covered is None else dict(flatten(self._tree.trees, covered, place))
        for path, entry in flatten(self._tree.trees, saved, place):
            exclusion = exclusions[path].exclusion if path in exclusions else ExclusionReason.IGNORED
            self._before[path] = entry if entry.is_directory else entry.with_exclusion(exclusion)

    def _saved(self, place: str) -> Entry:
        saved = self._source.save_entry(place, self._relocation.destinations)
        for path, entry in flatten(self._tree.trees, saved, place):
            refuse_unsaved(place, path, entry)
        return saved

    def _carry(self, source: str) -> None:
        """History lists every path that a move takes along."""
        ends = self._removed | self._relocation.destinations.keys()
        for path, entry in flatten(self._tree.trees, self._source.load_subtree(source) or UNSEEN, source):
            if enclosing(path, ends) == source:
                self._before.setdefault(path, entry)
                moved = relocate(path, source, self._relocation.destinations[source])
                self._after.setdefault(moved, entry)

    def _classified(self, path: str, entry: Entry) -> Entry:
        return entry.with_exclusion(self._source.exclusion_for(path, entry)) if entry.id else entry


def _moves(root: Node) -> Iterator[Move]:
    """The nodes that are not where their parents' origins would put them."""
    stack: list[tuple[str, Node, str | None]] = [(ROOT, root, ROOT)]
    while stack:
        path, node, place = stack.pop()
        if node.origin is not None and node.origin != place:
            yield Move(node.origin, path)
        for name, child in node.children.items():
            if child is not None:
                stack.append((join(path, name), child, node.origin and join(node.origin, name)))
