"""What a commit and a rebase make of changes on both sides."""

import os
import random
import sys

import pytest

from treehold import ConflictError, Edit, Workspace

from support.trees import DIRECTORY, Link, clear, contents, make, random_tree, sh, snapshot

TEXT = b"".join(b"line %d\n" % n for n in range(1, 9))
FIRST = "sed -i s/1/A/"
LAST = "sed -i s/8/Z/"
BOTH = TEXT.replace(b"1", b"A").replace(b"8", b"Z")
FILES = {"f": TEXT, "d/x": b"x\n", "d/e/y": b"y\n"}


def diverged(ws, root, in_draft, in_parent, files=FILES):
    """Begin a transaction, and run one script in its checkout and another in the workspace."""
    make(root, files)
    tx = ws.begin("t")
    with tx.checkout() as directory:
        sh(directory, in_draft)
    sh(root, in_parent)
    return tx


def refused(tx, **options):
    """Return the kind of each conflict that a commit must raise, by its path."""
    with pytest.raises(ConflictError) as raised:
        tx.commit(**options)
    return {conflict.path: conflict.kind for conflict in raised.value.conflicts}


def states(page):
    return {status.path: status.state for status in page}


CLEAN = [
    (f"{FIRST} f", f"{LAST} f", f"{FIRST} f; {LAST} f"),
    ("echo new > f; rm d/x", "echo new > f; rm d/x", "echo new > f; rm d/x"),
    ("chmod 755 f", "echo new > f", "chmod 755 f; echo new > f"),
    ("chmod 700 d", "echo new > d/x; rm -r d/e", "chmod 700 d; echo new > d/x; rm -r d/e"),
    ("rm -r d", "rm d/e/y", "rm -r d"),
    ("rm -r d; echo > d", "rm -r d/e", "rm -r d; echo > d"),
    ("mkdir n; echo > n/1", "mkdir n; echo > n/2", "mkdir n; echo > n/1; echo > n/2"),
    ("mv f d/g", f"{LAST} f", f"{LAST} f; mv f d/g"),
    (f"{FIRST} f; mv f g", f"{LAST} f", f"{FIRST} f; {LAST} f; mv f g"),
    (f"{FIRST} f; mv f g", f"{LAST} f; mv f g", f"{FIRST} f; {LAST} f; mv f g"),
    ("mv d moved", "echo new > d/e/y", "echo new > d/e/y; mv d moved"),
    ("mv f g", "mv f h", "cp f g; mv f h"),
    ("chmod 700 .", "echo > n", "chmod 700 .; echo > n"),
]
CONFLICTING = [
    ("echo 1 > f", "echo 2 > f", {"f": "both_modified"}),
    ("chmod 600 f", "chmod 755 f", {"f": "both_modified"}),
    ("chmod 700 d", "chmod 750 d; echo > d/n", {"d": "both_modified"}),
    ("rm f; ln -s d f", "echo 2 > f", {"f": "both_modified"}),
    ("echo 1 > n", "echo 2 > n", {"n": "both_created"}),
    ("echo 1 > n", "mkdir n; echo > n/1", {"n": "both_created"}),
    ("rm f", "echo 2 > f", {"f": "modified_and_deleted"}),
    ("rm -r d", "echo 2 > d/e/y; echo > d/e/n", {"d": "structural"}),
    ("rm -r d/e; echo > d/e", "echo 2 > d/e/y", {"d/e": "structural"}),
    (f"{FIRST} f; mv f g", "sed -i s/1/B/ f", {"g": "both_modified"}),
    ("cp f g; mv f h", f"{LAST} f", {"f": "modified_and_deleted"}),
]
either_way = pytest.mark.parametrize("flipped", [False, True])


def snapshot_after(tmp_path, script):
    make(tmp_path / "expected", FILES)
    sh(tmp_path / "expected", script)
    return snapshot(tmp_path / "expected")


@either_way
@pytest.mark.parametrize("one, other, together", CLEAN)
def test_changes_that_merge(ws, root, tmp_path, one, other, together, flipped):
    tx = diverged(ws, root, *((other, one) if flipped else (one, other)))
    expected = snapshot_after(tmp_path, together)
    if flipped:
        assert "conflict" not in states(tx.rebase()).values()
        assert snapshot(tx.directory) == expected
    tx.commit()
    assert snapshot(root) == expected
    assert root.stat().st_mode == (tmp_path / "expected").stat().st_mode


@pytest.mark.sampled
@either_way
@pytest.mark.parametrize(
    "take, rebases", [("draft", False), ("parent", True), ("draft", True), ("parent", False)]
)
@pytest.mark.parametrize("one, other, conflicts", CONFLICTING)
def test_changes_that_conflict(ws, root, one, other, conflicts, flipped, take, rebases):
    tx = diverged(ws, root, *((other, one) if flipped else (one, other)))
    sides = {"parent": snapshot(root), "draft": snapshot(tx.directory)}
    assert refused(tx) == conflicts
    assert (snapshot(root), snapshot(tx.directory)) == (sides["parent"], sides["draft"])
    for _ in range(2 if rebases else 0):
        assert {each.path: each.conflict.kind for each in tx.rebase() if each.conflict} == conflicts
        assert refused(tx) == conflicts
    [path] = conflicts
    tx.resolve(path, take)
    assert "conflict" not in states(tx.status()).values()
    tx.commit()
    chosen = sides[take]
    assert snapshot(root).get(path) == chosen.get(
        path, chosen["f"] if path == "g" and "f" in chosen else None
    )


def test_a_text_conflict_carries_diffs_and_markers(ws, root):
    files = {"f": "caf\xe9\r\nb\r\nc\r\nd".encode("cp1252")}
    tx = diverged(ws, root, "sed -i s/b/draft/ f", "sed -i 's/b/parent/' f", files)
    with pytest.raises(ConflictError) as raised:
        tx.commit()
    [conflict] = raised.value.conflicts
    assert "+draft" in conflict.draft_diff
    assert "+parent" in conflict.parent_diff
    assert raised.value.transaction == "t"
    assert (
        conflict.merged
        == "caf\xe9\r\n<<<<<<< draft\r\ndraft\r\n=======\r\nparent\r\n>>>>>>> parent\r\nc\r\nd"
    )
    assert tx.rebase()[0].conflict.merged == conflict.merged
    assert b"<<<" not in (root / "f").read_bytes() + tx.read_bytes("f")
    tx.resolve("f", content="caf\xe9\nboth\nc\nd")
    tx.commit()
    assert (root / "f").read_bytes() == b"caf\xe9\r\nboth\r\nc\r\nd"


def test_a_conflict_shows_nothing_of_a_kept_aside_file(ws, root):
    tx = diverged(ws, root, "echo K=2 > .env", "echo K=3 > .env", {".gitignore": b".env\n", ".env": b"K=1\n"})
    conflict = tx.rebase()[0].conflict
    assert (conflict.path, conflict.merged, conflict.parent_diff) == (".env", None, None)


def test_a_resolution_does_not_overwrite_what_the_parent_did_since(ws, root):
    tx = diverged(ws, root, f"{FIRST} f", "sed -i s/1/B/ f")
    refused(tx)
    sh(root, f"{LAST} f")
    tx.resolve("f", "draft")
    tx.commit()
    assert (root / "f").read_bytes() == BOTH


def test_a_recorded_move_is_followed_among_equal_files(ws, root):
    make(root, {"a/i": b"same\n", "b/i": b"same\n"})
    tx = ws.begin()
    tx.write_text("a/i", "edited\n")
    ws.apply([Edit.move("a", "z"), Edit.move("b", "y")])
    tx.commit()
    assert contents(root) == {"z/i": b"edited\n", "y/i": b"same\n"}


def test_strategies(ws, root):
    tx = diverged(ws, root, f"{FIRST} f", f"{LAST} f; chmod 700 .; rm d/x")
    assert refused(tx, strategy="strict") == dict.fromkeys([".", "d/x", "f"], "parent_changed")
    assert refused(tx, strategy="files") == {"f": "both_modified"}
    tx.rebase()
    tx.commit(strategy="strict")
    assert (root / "f").read_bytes() == BOTH


def test_a_conflict_stays_listed_until_the_sides_are_equal(ws, root):
    tx = diverged(ws, root, "echo 1 > f; rm d/x; echo > n", "echo 2 > f; echo > p")
    assert states(tx.status()) == {"d/x": "deleted", "f": "draft", "n": "draft"}
    assert states(tx.rebase()) == {"d/x": "deleted", "f": "conflict", "n": "draft"}
    assert tx.exists("p")
    assert tx.read_text("f") == "1\n"
    tx.write_text("f", "3\n")
    (root / "f").write_bytes(TEXT)
    assert states(tx.status())["f"] == states(tx.rebase())["f"] == "conflict"
    ws.write_text("f", "3\n")
    assert states(tx.status())["f"] == "draft"
    assert "f" not in states(tx.rebase())


def test_committing_some_paths_and_carrying_on(ws, root):
    tx = diverged(
        ws, root, f"{FIRST} f; echo 1 > d/x; mkdir n; echo > n/1; echo > n/2", f"{LAST} f; echo 2 > d/x"
    )
    tx.move("d/e", "moved")
    assert tx.commit(keep_open=True, paths=["f", "n/1", "moved"]).step is not None
    assert contents(root) == {"f": BOTH, "d/x": b"2\n", "moved/y": b"y\n", "n/1": b"\n"}
    assert states(tx.status()) == {"d/x": "draft", "n/2": "draft"}
    assert not tx.commit(keep_open=True, paths=[])
    tx.resolve("d/x", "parent")
    tx.replace("f", "line 4", "four")
    assert tx.commit(keep_open=True).paths == ["f", "n/2"]
    assert not tx.diff()
    assert (root / "f").read_bytes() == BOTH.replace(b"line 4", b"four")


@pytest.mark.parametrize("movers", ["draft", "parent", "draft parent"])
def test_a_standing_conflict_follows_its_file(ws, root, movers):
    tx = diverged(ws, root, f"{FIRST} f", f"sed -i s/1/B/ f; {LAST} f")
    tx.rebase()
    for mover in movers.split():
        handle = tx if mover == "draft" else ws
        handle.move("f", "g")
    assert refused(tx) == {"g": "both_modified"}
    assert states(tx.status())["g"] == "conflict"
    tx.resolve("g", content=BOTH)
    tx.commit()
    assert contents(root) == {"g": BOTH, "d/x": b"x\n", "d/e/y": b"y\n"}


def test_a_move_that_the_draft_has_committed_is_not_the_parents(ws, root):
    tx = diverged(ws, root, "true", "true")
    tx.apply([Edit.move("f", "old"), Edit.write_bytes("f", TEXT + b"new\n")])
    tx.commit(keep_open=True)
    sh(root, f"rm f; {LAST} old")
    tx.replace("f", "1", "A")
    assert refused(tx) == {"f": "modified_and_deleted"}


def test_naming_one_end_of_a_move_in_a_checkout_commits_both(ws, root):
    diverged(ws, root, "mv f g", "true").commit(keep_open=True, paths=["f"])
    assert (root / "g").read_bytes() == TEXT
    assert not (root / "f").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tell that a file is open")
def test_a_file_that_is_being_written_is_not_replaced(ws, root):
    tx = diverged(ws, root, "echo 1 > f", "true")
    with open(root / "f", "a"):
        assert refused(tx) == {"f": "in_use"}
    tx.commit()


def as_edits(files):
    """Yield the edits that make these files in an empty tree."""
    for path, value in files.items():
        if isinstance(value, Link):
            yield Edit.symlink(path, value.target)
        else:
            content, mode = value
            yield Edit.mkdir(path) if content == DIRECTORY else Edit.write_bytes(path, content)
            yield Edit.chmod(path, mode)


def is_within(path, top):
    return (path + "/").startswith(top + "/")


def content_at(files, path):
    """Return a file's bytes, `DIRECTORY`, a link, or None."""
    value = files.get(path)
    return value[0] if isinstance(value, tuple) else value


def is_file(files, path):
    return isinstance(content_at(files, path), bytes)


def mutated(rng, files):
    """Return these files with one subtree replaced at random."""
    top = rng.choice(["a", "b", "a/a", "a/b", "b/c", "c/a/b"])
    directory = top.rpartition("/")[0]
    if directory and content_at(files, directory) != DIRECTORY:
        return files
    other = random_tree(rng, prefix=f"{directory}/" if directory else "", depth=1)
    kept = {path: value for path, value in files.items() if not is_within(path, top)}
    return kept | {path: value for path, value in other.items() if is_within(path, top)}


def renames(base, side):
    """Return each (old, new) where a side removed a file and added one with the same content."""
    removed = [path for path in base if is_file(base, path) and not is_file(side, path)]
    added = [path for path in side if is_file(side, path) and not is_file(base, path)]
    return [(old, new) for old in removed for new in added if content_at(base, old) == content_at(side, new)]


def merged_value(base, ours, theirs):
    """Return the content and the mode, each from the side that changed it. Ours wins if both did."""
    return tuple(their if our == old else our for old, our, their in zip(base, ours, theirs, strict=True))


def outcomes(base, side, other, path):
    """Return each (path, value) in which the new content that one side has at `path` may end up."""
    value = side[path]
    if is_file(base, path) and is_file(side, path) and is_file(other, path):
        return [(path, value), (path, merged_value(base[path], value, other[path]))]
    allowed = [(path, value)]
    # An edit follows the other side's rename, and a renamed file takes the other side's edit.
    for old, new in renames(base, other):
        if old == path and is_file(side, path):
            allowed.append((new, merged_value(base[old], value, other[new])))
    for old, new in renames(base, side):
        if new == path and is_file(other, old):
            allowed.append((path, merged_value(base[old], value, other[old])))
    return allowed


def assert_new_content_arrived(result, base, side, other, overruled=()):
    """Check all new content of one side, except where a conflict was resolved in favour of the other."""
    for path in side:
        if content_at(side, path) == content_at(base, path):
            continue
        allowed = outcomes(base, side, other, path)
        if not any(is_within(where, top) for where, _ in allowed for top in overruled):
            assert any(result.get(where) == value for where, value in allowed), path


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 40))))
def test_taking_the_draft_everywhere_loses_none_of_its_files(root, seed):
    rng = random.Random(seed)
    base = random_tree(rng)
    ours = mutated(rng, mutated(rng, base))
    theirs = mutated(rng, mutated(rng, base))
    make(root, base)
    with Workspace.open(root) as ws:
        tx = ws.begin()
        tx.apply([*(Edit.remove(each.path, recursive=True) for each in tx.list()), *as_edits(ours)])
        clear(root)
        make(root, theirs)
        resolved = []
        try:
            if seed % 2:
                tx.rebase()
            tx.commit()
        except ConflictError as error:
            assert snapshot(root) == theirs
            for conflict in error.conflicts:
                tx.resolve(conflict.path, "draft")
                resolved.append(conflict.path)
            tx.commit()
    result = snapshot(root)
    assert_new_content_arrived(result, base, ours, theirs)
    assert_new_content_arrived(result, base, theirs, ours, overruled=resolved)
