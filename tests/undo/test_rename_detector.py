"""Pairing removed files with added ones."""

from treehold._objects.blobs import object_id
from treehold._objects.entry import Delta, Entry, Kind
from treehold._objects.renames import pair_moves

TEXT = b"".join(b"line %d\n" % number for number in range(20))


class Contents(dict):
    """Stands in for the object store."""

    def read(self, id):
        return self[id]

    def file(self, data):
        self[object_id(data)] = data
        return Entry(Kind.FILE, 0o644, len(data), object_id(data))

    def deltas(self, removed, added):
        removals = [Delta(path, self.file(data), None) for path, data in removed.items()]
        return removals + [Delta(path, None, self.file(data)) for path, data in added.items()]


def test_similar_files_are_paired_only_when_content_is_offered():
    contents = Contents()
    deltas = contents.deltas({"a": TEXT, "same": b"1"}, {"b": TEXT + b"more\n", "moved": b"1", "new": b"2"})
    assert pair_moves(deltas) == {"moved": "same"}
    assert pair_moves(deltas, objects=contents) == {"moved": "same", "b": "a"}


def test_identical_files_are_paired_by_name_and_then_in_order():
    removed = dict.fromkeys(["d/a", "d/b", "d/z"], TEXT)
    added = dict.fromkeys(["e/z", "x", "y"], TEXT)
    assert pair_moves(Contents().deltas(removed, added)) == {"e/z": "d/z", "x": "d/a", "y": "d/b"}


def test_empty_files_are_paired_only_by_name():
    deltas = Contents().deltas({"d/a": b"", "d/b": b""}, {"e/a": b"", "e/c": b""})
    assert pair_moves(deltas) == {"e/a": "d/a"}
