"""Refusing a push with no key that would send files only because their ignore rules have been taken back.

Whoever undoes a turn does not mean to publish the `.env` that the turn's `.gitignore` hid.
"""

from collections.abc import Callable, Iterator

from treehold._context.context import Context
from treehold._disk.ignore_rules import Coverage, IgnoreStatus
from treehold._errors import NotPermittedError
from treehold._objects.entry import Entry, is_saved_file
from treehold._paths.names import parent, split
from treehold._remote.ignored import is_of_ignored_file
from treehold._remote.link import last_numbers
from treehold._remote.options import doubtful_entries
from treehold._remote.upload import Uploader
from treehold._store.store import Store
from treehold._store.tables.records import Recording, RecordKind, RecordRow
from treehold._store.tables.remote import Link

_MAX_NAMED_PATHS = 5


def check_nothing_is_exposed(context: Context, uploader: Uploader, link: Link | None, present: Entry) -> None:
    """Raise if a file is new to the remote, and a rule ignored it until an undo, a redo or a restore since the link."""
    store = context.store
    scanned = store.records.scan(last_numbers(link)["records"], backward=False)
    records = [record for record in scanned if record.recording == Recording.FULL]
    coverage = context.snapshotter.new_coverage()
    pushed = None if link is None else link.tree

    def is_new(path: str, entry: Entry) -> bool:
        known = None if pushed is None else store.trees.lookup(pushed, path)
        return not (known is not None and known.is_saved) and not uploader.was_sent(entry.id)

    exposed = set()
    for texts in _replaced_gitignores(store, records, uploader.can_read):
        former = coverage.with_gitignores(texts)
        in_tree = doubtful_entries(store.trees, former, pushed, present)
        for path, entry in (*in_tree, *_recorded_entries(store, records)):
            if _has_lost_its_rule(path, entry, former, coverage) and is_new(path, entry):
                exposed.add(path)
    if exposed:
        raise _refusal(sorted(exposed))


def _replaced_gitignores(
    store: Store, records: list[RecordRow], can_read: Callable[[bytes], bool]
) -> list[dict[str, bytes]]:
    """Return the texts that each undo, redo or restore took out of `.gitignore` files, by directory."""
    replaced = []
    for record in records:
        if record.kind not in (RecordKind.UNDO, RecordKind.REDO, RecordKind.RESTORE):
            continue
        texts = {
            parent(path): store.objects.read(before.id)
            for path, before, _ in store.records.body(record.sequence).deltas
            if split(path)[1] == ".gitignore" and before and is_saved_file(before) and can_read(before.id)
        }
        if texts and texts not in replaced:
            replaced.append(texts)
    return replaced


def _recorded_entries(store: Store, records: list[RecordRow]) -> Iterator[tuple[str, Entry]]:
    """Yield the versions that would be sent with some records. Their files may have been deleted since."""
    for record in records:
        for delta in store.records.body(record.sequence).deltas:
            if not is_of_ignored_file(record, delta):
                yield from ((delta.path, side) for side in (delta.before, delta.after) if side is not None)


def _has_lost_its_rule(path: str, entry: Entry, former: Coverage, present: Coverage) -> bool:
    if not (is_saved_file(entry) and entry.size and entry.exclusion is None):
        return False
    was_ignored = not former.status_of(path, is_directory=False).is_covered
    return was_ignored and present.status_of(path, is_directory=False) is IgnoreStatus.COVERED


def _refusal(paths: list[str]) -> NotPermittedError:
    named = ", ".join(paths[:_MAX_NAMED_PATHS])
    if len(paths) > _MAX_NAMED_PATHS:
        named += f" and {len(paths) - _MAX_NAMED_PATHS:,} more"
    return NotPermittedError(
        f"an undo, a redo or a restore has removed the ignore rule for {named}, which this push would send "
        "unencrypted. Nothing was pushed.",
        hint="To leave them out, put the rule back in .gitignore. "
        "To send them, name them in the option `unignore` of treehold.toml.",
    )
