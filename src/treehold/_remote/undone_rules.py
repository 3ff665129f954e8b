"""Refusing a push with no key that would send files only because their ignore rules have been taken back.

Whoever undoes a turn does not mean to publish the `.env` that the turn's `.gitignore` hid.
"""

from collections.abc import Callable, Iterator

from treehold._context.context import Context
from treehold._disk.ignore_rules import Coverage, IgnoreStatus
from treehold._errors import NotPermittedError
from treehold._objects.entry import Entry, is_saved_file
from treehold._paths.names import join, split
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

    changes = _gitignore_changes(store, records, uploader.can_read)
    if not changes:
        return
    recorded: dict[str, dict[str, set[Entry]]] = {}
    for path, entry in _recorded_entries(store, records):
        directory, name = split(path)
        recorded.setdefault(directory, {}).setdefault(name, set()).add(entry)

    exposed = set()
    for old_texts, new_texts in changes:
        before = coverage.with_gitignores(old_texts)
        after = coverage.with_gitignores(new_texts)
        suspects = list(doubtful_entries(store.trees, before, pushed, present))
        for directory, versions in recorded.items():
            for name in before.possibly_ignored(before.rules_in(directory), directory, versions):
                suspects += [(join(directory, name), entry) for entry in versions[name]]
        for path, entry in suspects:
            if _has_lost_its_rule(path, entry, before, after, coverage) and is_new(path, entry):
                exposed.add(path)
    if exposed:
        raise _refusal(sorted(exposed))


def _gitignore_changes(
    store: Store, records: list[RecordRow], can_read: Callable[[bytes], bool]
) -> list[tuple[dict[str, bytes], dict[str, bytes]]]:
    """Return the texts of the `.gitignore` files that each undo, redo or restore changed, before and after it."""

    def text_of(entry: Entry | None) -> bytes:
        return store.objects.read(entry.id) if entry and is_saved_file(entry) and can_read(entry.id) else b""

    changes = []
    for record in records:
        if record.kind not in (RecordKind.UNDO, RecordKind.REDO, RecordKind.RESTORE):
            continue
        old_texts = {}
        new_texts = {}
        for path, before, after in store.records.body(record.sequence).deltas:
            directory, name = split(path)
            if name == ".gitignore" and (text := text_of(before)):
                old_texts[directory] = text
                new_texts[directory] = text_of(after)
        if old_texts and (old_texts, new_texts) not in changes:
            changes.append((old_texts, new_texts))
    return changes


def _recorded_entries(store: Store, records: list[RecordRow]) -> Iterator[tuple[str, Entry]]:
    """Yield the versions that would be sent with some records. Their files may have been deleted since."""
    for record in records:
        for delta in store.records.body(record.sequence).deltas:
            if not is_of_ignored_file(record, delta):
                yield from ((delta.path, side) for side in (delta.before, delta.after) if side is not None)


def _has_lost_its_rule(path: str, entry: Entry, before: Coverage, after: Coverage, present: Coverage) -> bool:
    """Return whether a file was ignored before a change of the rules, and is neither after it nor now."""
    if not (is_saved_file(entry) and entry.size and entry.exclusion is None):
        return False
    return (
        not before.status_of(path, is_directory=False).is_covered
        and after.status_of(path, is_directory=False).is_covered
        and present.status_of(path, is_directory=False) is IgnoreStatus.COVERED
    )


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
