"""Undoing a commit together with steps beneath it, or after some of them have been undone by themselves."""

from dataclasses import replace

from treehold._history.effects import Effects
from treehold._objects.buffer import WriteBuffer
from treehold._objects.entry import Delta, Entry, is_saved_file, same_entry
from treehold._plan.merge_entry import merge_entry
from treehold._store.store import Store
from treehold._store.tables.records import RecordKind, RecordRow
from treehold._undo.select_steps import Selection


def without_overlaps(store: Store, buffer: WriteBuffer, selection: Selection) -> Selection:
    """Return a selection that takes back no change twice: in a commit, and in the draft's step that made it."""
    commits = {record.sequence for record in selection.records if record.kind == RecordKind.COMMIT}
    if not commits:
        return selection
    effects = Effects(store, disregarded={record.sequence for record in selection.records})
    bodies = []
    for record, body in zip(selection.records, selection.bodies, strict=True):
        deltas = body.deltas
        if record.sequence in commits:
            deltas = _without_undone_steps(store, buffer, effects, record, deltas)
        elif record.draft is not None:
            deltas = [
                delta
                for delta in deltas
                if not commits.issuperset(effects.commits_at(record.sequence, delta.path))
            ]
        bodies.append(body._replace(deltas=deltas))
    return replace(selection, bodies=bodies)


def _without_undone_steps(
    store: Store, buffer: WriteBuffer, effects: Effects, commit: RecordRow, deltas: list[Delta]
) -> list[Delta]:
    """Return a commit's deltas, each ending at the version that the undos of its steps have left."""
    step = None if commit.step is None else store.steps.get(commit.step)
    if step is None:
        return deltas
    recorded = {delta.path: delta for delta in deltas}
    in_effect = dict(recorded)
    written = {delta.path for delta in store.records.body(commit.sequence).deltas}
    beneath = [row.number for row in store.steps.merged_by(step.number)]
    for record in reversed(store.records.of_steps(beneath)):
        if not store.records.reversals(record.sequence):
            continue
        for undone in store.records.body(record.sequence).deltas:
            path = undone.path
            is_from_commit = effects.commits_at(record.sequence, path)[:1] == [commit.sequence]
            if not is_from_commit or not effects.is_undone_in_workspace(record.sequence, path):
                continue
            if path not in written and path not in in_effect:
                # The steps cancelled each other out here, until this one was undone.
                entry = store.trees.lookup(step.after, path)
                in_effect[path] = Delta(path, entry, entry)
            if path in in_effect:
                left = _reversed(buffer, in_effect[path].after, undone)
                in_effect[path] = in_effect[path]._replace(after=left)
    return [
        delta
        for delta in in_effect.values()
        if delta == recorded.get(delta.path) or not same_entry(delta.before, delta.after)
    ]


def _reversed(buffer: WriteBuffer, entry: Entry | None, delta: Delta) -> Entry | None:
    """Return an entry with a change taken out of it, or as it is if that cannot be done."""
    _, before, after = delta
    if not delta.is_known or any(side is not None and side.is_directory for side in (entry, before, after)):
        return entry
    if same_entry(entry, after):
        return before
    if (
        entry is None
        or before is None
        or after is None
        or not all(map(is_saved_file, (entry, before, after)))
    ):
        return entry
    return merge_entry(buffer, base=after, ours=entry, theirs=before, by_line=lambda: True) or entry
