"""Keeping from a remote that has no key what history holds of the paths that are ignored now.

An entry says whether it was ignored when it was saved. That is not enough for a `.env` that is older than its rule.
"""

from collections.abc import Callable, Iterator

from treehold._context.context import Context
from treehold._disk.ignore_rules import Coverage
from treehold._objects.diff import compose_deltas, diff_trees
from treehold._objects.entry import Delta, Entry, ExclusionReason, is_saved_directory, is_saved_file
from treehold._objects.tree import Tree
from treehold._paths.names import join, outermost, parent, split
from treehold._remote.upload import Uploader, withheld
from treehold._store.tables.records import Recording, RecordRow
from treehold._store.tables.scope import EVERYTHING, DraftPart, Scope


def is_of_ignored_file(record: RecordRow, delta: Delta) -> bool:
    """Return whether both sides of a delta are ignored, even if they are not marked so.

    Neither the files that a step saved by name, nor the version that an edit of an ignored file replaced, are marked.
    """
    new = delta.after
    return record.is_of_saved_files or (new is not None and bool(new.id) and new.exclusion is not None)


class IgnoredPaths:
    """Tells which entries of history the present rules ignore. In a draft, its own rules count as well."""

    def __init__(self, context: Context, present: Entry) -> None:
        """`present` is a complete snapshot, which spares most paths a look at the rules."""
        self._store = context.store
        self._present = present
        self._coverage = context.snapshotter.new_coverage()
        self._draft_coverages: dict[int, Coverage | None] = {}
        self._builder = context.store.builder()
        # What each directory has become, by its draft, its path and its id.
        self._stripped: dict[tuple[int | None, str, bytes], Entry] = {}

    def has(self, path: str, entry: Entry | None, draft: int | None) -> bool:
        """Return whether an entry was saved as an ordinary one, at a path that is ignored now."""
        if entry is None or not entry.id or entry.exclusion is not None:
            return False
        now = self._store.trees.lookup(self._present, path)
        if now == entry:
            return False
        is_covered = now is not None and now.exclusion is None and now.is_directory == entry.is_directory
        if not (is_covered or self._coverage.status_of(path, entry.is_directory).is_covered):
            return True
        coverage = None if draft is None else self._coverage_of(draft)
        return coverage is not None and not coverage.status_of(path, entry.is_directory).is_covered

    def strip(self, path: str, top: Entry, draft: int | None, is_needed: Callable[[bytes], bool]) -> Entry:
        """Return an entry in which all that is ignored is omitted. Only trees whose ids are needed are entered."""
        pending: list[tuple[str, Entry]] = []

        def stripped(path: str, entry: Entry) -> Entry:
            if self.has(path, entry, draft):
                return withheld(entry)
            if entry.exclusion is not None or not is_saved_directory(entry):
                return entry
            if (draft, path, entry.id) in self._stripped:
                return self._stripped[draft, path, entry.id].with_mode(entry.mode)
            if entry != self._store.trees.lookup(self._present, path) and is_needed(entry.id):
                pending.append((path, entry))
            return entry

        # There is no recursion, because a tree can be very deep. A directory waits on the stack for its children.
        stripped(path, top)
        while pending:
            count = len(pending)
            directory_path, directory = pending[-1]
            tree = self._store.trees.read(directory.id)
            unchanged = self._present_children(directory_path)
            entries = {
                name: child if child == unchanged.get(name) else stripped(join(directory_path, name), child)
                for name, child in tree.entries.items()
            }
            if len(pending) == count:
                pending.pop()
                result = directory
                if entries != tree.entries:
                    result = self._builder.write(Tree(entries, tree.absent), directory.mode)
                self._stripped[draft, directory_path, directory.id] = result
        result = stripped(path, top)
        if result != top:
            self._builder.buffer.flush()
        return result

    def sent_earlier(self, uploader: Uploader, old: Entry, new: Entry, *, has_new_options: bool) -> list[str]:
        """Return the paths that have become ignored between two pushed trees, and whose content is on the remote."""
        paths = set()
        has_new_rules = has_new_options
        for path, before, after in diff_trees(self._store.trees, old, new):
            has_new_rules = has_new_rules or split(path)[1] == ".gitignore"
            was_sent = before is not None and before.is_saved and (before.is_directory or before.size > 0)
            if was_sent and after is not None and after.exclusion is ExclusionReason.IGNORED:
                paths.add(path)
        if paths or has_new_rules:
            # A file may have been deleted since it was sent.
            for path, entry, draft in self._recorded_entries():
                if entry.size and self.has(path, entry, draft) and uploader.was_sent(entry.id):
                    paths.add(path)
        return sorted(outermost(paths))

    def _recorded_entries(self) -> Iterator[tuple[str, Entry, int | None]]:
        records = self._store.with_scope(EVERYTHING).records
        for record in records.scan(backward=False, with_superseded=True):
            if record.recording == Recording.FULL:
                for path, *sides in records.body(record.sequence).deltas:
                    yield from ((path, side, record.draft) for side in sides if side is not None)

    def _present_children(self, path: str) -> dict[str, Entry]:
        now = self._store.trees.lookup(self._present, path)
        return self._store.trees.read(now.id).entries if now and is_saved_directory(now) else {}

    def _coverage_of(self, draft: int) -> Coverage | None:
        """Return the rules with the `.gitignore` files that a draft has written, or None if it has written none."""
        if draft not in self._draft_coverages:
            objects = self._store.objects
            texts = {
                parent(path): objects.read(after.id)
                for path, _, after in self._changes_of(draft)
                if split(path)[1] == ".gitignore"
                and after
                and is_saved_file(after)
                and objects.present([after.id])
            }
            self._draft_coverages[draft] = self._coverage.with_gitignores(texts) if texts else None
        return self._draft_coverages[draft]

    def _changes_of(self, draft: int) -> list[Delta]:
        """Return the net changes of a draft, which may have ended."""
        for row in self._store.transactions.all():
            if row.scope.draft == draft:
                return list(diff_trees(self._store.trees, row.base, row.tree))
        records = self._store.with_scope(Scope((DraftPart(draft),))).records
        return compose_deltas(records.body(row.sequence).deltas for row in records.scan(backward=False))
