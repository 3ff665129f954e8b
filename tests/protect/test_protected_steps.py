"""`record(protect=True)`: what is saved, what undo brings back, and what it costs."""

import os
import random
import sys
import time

import pytest

from treehold import InvalidArgumentError, Reason, Skipped, UnavailableError, Workspace

from support.filesystems import Watched
from support.processes import as_ordinary_user
from support.trees import DIRECTORY, Link, contents, make, reasons, sh, snapshot

TREE = {
    ".gitignore": b"uploads/\n*.db\nnode_modules/\n.env\n",
    "src/a.py": b"a\n",
    ".env": b"K=1\n",
    "app.db": b"\0rows",
    "uploads/p.jpg": b"\0p",
    "uploads/secret.txt": (b"needle\n", 0o600),
    "uploads/link": Link("p.jpg"),
    "uploads/empty": (DIRECTORY, 0o700),
    "uploads/target/t": b"data, despite its name",
    "pkg": (DIRECTORY, 0o700),
    "pkg/b.py": b"b\n",
    "pkg/uploads/q.jpg": b"\0q",
}


@pytest.fixture(params=["never", "always"])
def ws(request, root):
    make(root, TREE)
    with Workspace.open(root, watch=request.param) as workspace:
        yield workspace


def run(ws, root, *scripts):
    """Run each script in one protected step, with a snapshot between them as a watcher would take."""
    with ws.record(protect=True) as step:
        for script in scripts:
            sh(root, script)
            ws.diff(None)
            ws.status()
    return step


@pytest.mark.parametrize(
    "scripts",
    [
        ["rm uploads/p.jpg"],
        ["rm -r uploads"],
        ["rm -r pkg"],
        ["rm -r pkg/uploads", "rm -r pkg", "echo file > pkg"],
        ["rm -r uploads; echo file > uploads"],
        ["rm app.db; mkdir app.db; echo 1 > app.db/x"],
        ["rm app.db", ": > app.db"],
        ["mv app.db old.db; : > app.db"],
        ["mv uploads kept", "rm kept/p.jpg"],
        ["mv uploads/p.jpg p.jpg"],
        ["mv src/a.py uploads/a.py"],
        ["mv pkg lib", "echo more >> lib/uploads/q.jpg"],
        ["rm .gitignore", "rm uploads/p.jpg"],
        ["echo x > uploads/p.jpg", "rm .gitignore", "echo y > uploads/p.jpg"],
        ["echo src/ >> .gitignore", "echo new > src/a.py"],
        ["rm -r .gitignore .env *"],
        ["mkdir -p new/uploads/deep; echo 1 > new/uploads/deep/x"],
        ["chmod 755 uploads/empty uploads/secret.txt; chmod 700 uploads"],
        ["ln -sf secret.txt uploads/link; rm uploads/target/t"],
        ["head -c 300000 /dev/zero > .env"],
        ["touch uploads/CACHEDIR.TAG; rm uploads/p.jpg"],
        ["cp -p uploads/p.jpg ../old; printf ab > uploads/p.jpg; touch -r ../old uploads/p.jpg"],
    ],
    ids="; ".join,
)
def test_undo_and_redo_are_exact(root, ws, scripts):
    run(ws, root, "echo earlier > work.txt")
    before = snapshot(root)
    step = run(ws, root, *scripts)
    after = snapshot(root)
    assert step.changes.skipped == ()
    assert ws.undo().skipped == ()
    assert snapshot(root) == before
    ws.redo()
    assert snapshot(root) == after
    assert ws.verify().ok


def test_without_protect_nothing_more_is_saved(root, ws):
    with ws.record() as step:
        sh(root, "echo new > app.db")
    assert reasons(step.changes.skipped) == {"app.db": Reason.UNRECOVERABLE}
    assert reasons(step.omitted)["uploads"] is Reason.IGNORED


def test_a_checkpoint_still_leaves_data_out(root, ws):
    run(ws, root, "true")
    checkpoint = ws.checkpoint()
    assert reasons(checkpoint.omitted).keys() == {"app.db", "uploads", "pkg/uploads"}
    with pytest.raises(UnavailableError):
        ws.read_bytes("uploads/p.jpg", at=checkpoint)


def test_names_are_shown_but_no_content(root, ws):
    start = ws.checkpoint()
    step = run(ws, root, "echo 'needle two' > uploads/secret.txt")
    for changes in (step.changes, ws.diff(start), ws.status().changes, ws.undo()):
        assert [(change.path, change.diff) for change in changes.kept_aside] == [("uploads/secret.txt", None)]
        assert changes.patch() == ""
    assert not ws.diff(start).kept_aside
    for revision in (None, step, f"{step}^"):
        assert list(ws.search("needle", at=revision)) == []


@pytest.mark.parametrize(
    "script", ["rm -r .gitignore .env uploads", "rm .gitignore; echo K=2 | tee .env uploads/secret.txt"]
)
@pytest.mark.parametrize("how", ["undo", "restore"])
def test_data_that_comes_back_with_its_ignore_file_is_not_shown(root, ws, script, how):
    before = snapshot(root)
    step = run(ws, root, script)
    result = ws.undo() if how == "undo" else ws.restore(f"{step}^", paths=[".gitignore", ".env", "uploads"])
    assert snapshot(root) == before
    for changes in (result, result.step.changes, ws.diff(step, result.step), ws.diff(step)):
        assert "needle" not in changes.patch()
        assert "K=1" not in changes.patch()


def test_data_that_is_no_longer_ignored_when_it_comes_back_is_covered(root, ws):
    step = run(ws, root, "rm uploads/secret.txt; touch src/.gitignore")
    make(root, {".gitignore": b""})
    ws.undo(step)
    assert [match.path for match in ws.search("needle", at=ws.checkpoint())] == ["uploads/secret.txt"]


def test_a_restore_of_everything_says_that_the_data_can_be_had_by_name(root, ws):
    make(root, {"node_modules/x": b"1"})
    step = run(ws, root, "rm uploads/p.jpg")
    skipped = reasons(ws.restore(f"{step}^").skipped)
    assert skipped["uploads"] is Reason.KEPT_ASIDE
    assert skipped["node_modules"] is Reason.IGNORED


@as_ordinary_user
def test_a_chmod_that_makes_data_unreadable_is_undone(root):
    make(root, TREE)
    before = snapshot(root)
    with Workspace.open(root) as ws:
        with ws.record(protect=True):
            for path in ("app.db", ".env", "uploads/p.jpg", "pkg/uploads"):
                (root / path).chmod(0)
        ws.undo()
    assert snapshot(root) == before


@as_ordinary_user
def test_data_that_was_deleted_behind_a_chmod_can_be_restored(root):
    make(root, TREE)
    before = snapshot(root)
    with Workspace.open(root) as ws:
        with ws.record(protect=True) as step:
            (root / "uploads/p.jpg").unlink()
            (root / "uploads").chmod(0)
        assert reasons(ws.undo().skipped) == {"uploads": Reason.UNREADABLE}
        ws.restore(f"{step}^", paths="uploads")
    assert snapshot(root) == before


@as_ordinary_user
def test_status_does_not_call_an_unreadable_file_protected(root):
    make(root, {".gitignore": b"d/\n", "d/open": b"1", "d/shut": (b"1", 0)})
    with Workspace.open(root) as ws:
        with ws.record(protect=True):
            pass
        protection = ws.status().protection
    assert protection.files == 1
    assert reasons(protection.unprotected) == {"d/shut": Reason.UNREADABLE}


def test_events_tell_of_covered_changes_once_and_of_no_data(root, ws):
    with ws.events() as events:
        run(ws, root, "rm -r uploads/target; echo b > src/a.py")
        ws.write_text("end", "")
        paths = []
        for event in events:
            paths += event.changes.paths
            if "end" in paths:
                break
    assert paths == ["src/a.py", "end"]


def test_a_file_that_has_changed_again_is_left_and_can_still_be_had(root, ws):
    step = run(ws, root, "echo bad > uploads/p.jpg; rm app.db")
    make(root, {"uploads/p.jpg": b"newer"})
    assert reasons(ws.undo().skipped) == {"uploads/p.jpg": Reason.CHANGED_SINCE}
    assert (root / "app.db").read_bytes() == b"\0rows"
    assert ws.read_bytes("uploads/p.jpg", at=f"{step}^") == b"\0p"
    ws.restore(f"{step}^", paths="uploads")
    assert (root / "uploads/p.jpg").read_bytes() == b"\0p"
    ws.undo()
    assert (root / "uploads/p.jpg").read_bytes() == b"newer"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a file is open")
def test_a_file_that_is_open_for_writing_is_left_until_it_is_closed(root, ws):
    step = run(ws, root, "echo bad > uploads/p.jpg")
    with open(root / "uploads/p.jpg", "ab"):
        assert reasons(ws.undo().skipped) == {"uploads/p.jpg": Reason.IN_USE}
    ws.undo(step)
    assert (root / "uploads/p.jpg").read_bytes() == b"\0p"


def test_changes_between_two_intervals_are_not_the_steps(root, ws):
    step = run(ws, root, "rm uploads/p.jpg")
    make(root, {"uploads/mine": b"mine"})
    with ws.record(step=step, protect=True):
        sh(root, "rm app.db")
    ws.undo()
    assert contents(root).keys() >= {"uploads/mine", "uploads/p.jpg", "app.db"}


def test_edits_through_treehold_inside_a_step_are_undone_with_it(root, ws):
    before = snapshot(root)
    with ws.record(protect=True):
        sh(root, "echo one > uploads/p.jpg")
        ws.write_text("uploads/p.jpg", "two")
        ws.move("uploads", "pkg/uploads/inner")
        sh(root, "echo three > pkg/uploads/inner/p.jpg; rm pkg/uploads/inner/secret.txt")
    assert ws.undo().skipped == ()
    assert snapshot(root) == before


def test_a_nested_step_has_its_own_changes(root, ws):
    with ws.record(protect=True):
        sh(root, "rm app.db")
        with ws.record() as inner:
            sh(root, "rm uploads/p.jpg")
    ws.undo(inner)
    assert (root / "uploads/p.jpg").exists()
    assert not (root / "app.db").exists()


def test_the_smallest_files_get_the_budget(root):
    make(root, {".gitignore": b"d/\n", "d/small": b"s" * 10, "d/medium": b"m" * 50, "d/large": b"l" * 60})
    with Workspace.open(root, protect=100) as ws:
        ws.checkpoint()
        protection = ws.status().protection
        assert (protection.files, protection.bytes, protection.paths) == (2, 60, ("d",))
        assert protection.unprotected == (Skipped("d/large", Reason.OVER_BUDGET),)
        step = run(ws, root, "rm d/*")
        assert reasons(step.changes.skipped) == {"d/large": Reason.UNRECOVERABLE}
        ws.undo()
        assert contents(root).keys() == {".gitignore", "d/small", "d/medium"}


def test_a_file_gains_and_loses_its_share_of_the_budget(root):
    make(root, {".gitignore": b"d/\n", "d/large": b"l" * 60})
    with Workspace.open(root, protect=100) as ws:
        assert run(ws, root, "true").omitted == ()
        make(root, {"d/medium": b"m" * 50})
        assert reasons(run(ws, root, "true").omitted) == {"d/large": Reason.IGNORED}
        (root / "d/medium").unlink()
        run(ws, root, "rm d/large")
        ws.undo()
    assert (root / "d/large").read_bytes() == b"l" * 60


@pytest.mark.parametrize(
    "script",
    [
        "rm d/big",
        ": > d/big",
        "printf 987654321 > d/big",
        "cp -p d/big ../old; printf 987654321 > d/big; touch -r ../old d/big",
        "echo new > d/other; mv d/other d/big",
    ],
)
def test_every_loss_past_the_budget_is_named_and_stops_undo(root, script):
    make(root, {".gitignore": b"d/\n", "d/big": b"123456789"})
    with Workspace.open(root, protect=0) as ws:
        run(ws, root, "echo ok > work.txt")
        step = run(ws, root, script)
        result = ws.undo()
    assert reasons(step.changes.skipped) == {"d/big": Reason.UNRECOVERABLE}
    assert reasons(result.skipped) == {"d/big": Reason.UNRECOVERABLE}
    assert (root / "work.txt").exists()


@pytest.mark.parametrize(
    "script",
    [
        "cp d/big copy; rm d/big",
        "gzip -c d/big > copy; rm d/big",
        "cp d/big copy; : > d/big",
        "gzip -c d/big > copy; : > d/big",
    ],
)
def test_the_only_copy_of_something_lost_is_kept(root, script):
    make(root, {".gitignore": b"d/\n", "d/big": b"123456789" * 99})
    with Workspace.open(root, protect=0) as ws:
        run(ws, root, script)
        assert reasons(ws.undo().skipped)["copy"] is Reason.ONLY_COPY
    assert (root / "copy").exists()


def test_an_unsaved_file_that_was_moved_is_moved_back(root):
    make(root, {".gitignore": b"d/\n", "d/big": b"123456789", "d/other": b"1"})
    before = snapshot(root)
    with Workspace.open(root, protect=0) as ws:
        run(ws, root, "mv d/big big; mv d e")
        ws.undo()
    assert snapshot(root) == before


@pytest.mark.parametrize("destination", ["d/small", "covered", "new"])
def test_an_unsaved_file_that_comes_back_intact_is_not_called_lost(root, destination):
    make(root, {".gitignore": b"d/\n", "d/big": bytes(500), "d/small": b"1", "covered": b"2"})
    before = snapshot(root)
    with Workspace.open(root, protect=100) as ws:
        run(ws, root, f"mv d/big {destination}")
        result = ws.undo()
    assert snapshot(root) == before
    assert result.skipped == ()
    assert result or result.kept_aside


def test_an_unsaved_file_that_was_moved_and_rewritten_is_still_named(root):
    make(root, {".gitignore": b"d/\n", "d/big": bytes(500)})
    os.utime(root / "d/big", (1, 1))
    with Workspace.open(root, protect=100) as ws:
        run(ws, root, "mv d/big new; printf x 1<> new")
        assert "d/big" in reasons(ws.undo().skipped)


def test_a_file_that_outgrows_the_size_limit_comes_back(root):
    make(root, {".gitignore": b"d/\n", "d/db": b"small"})
    with Workspace.open(root, max_file_size=100) as ws:
        run(ws, root, "head -c 1000 /dev/zero > d/db")
        ws.undo()
        assert (root / "d/db").read_bytes() == b"small"
        ws.redo()
    assert (root / "d/db").read_bytes() == bytes(1000)


def test_what_is_rebuildable_or_never_to_be_saved(root):
    ignored = ["node_modules", "target", "env", "cache", "mine", "build", "secrets", "data"]
    make(root, {f"{name}/x": b"1" for name in ignored} | {".gitignore": "\n".join(ignored).encode()})
    make(
        root,
        {"env/pyvenv.cfg": b"", "cache/CACHEDIR.TAG": b"", "data/__pycache__/x": b"", "data/k.pem": b"k"},
    )
    with Workspace.open(root, rebuildable=["mine/", "!build/"], ignore=["secrets/", "*.pem"]) as ws:
        ws.checkpoint()
        protection = ws.status().protection
    assert protection.paths == ("build", "data")
    rebuildable = ["node_modules", "target", "env", "cache", "mine", "data/__pycache__"]
    expected = dict.fromkeys(rebuildable, Reason.REBUILDABLE) | dict.fromkeys(
        ["secrets", "data/k.pem"], Reason.IGNORED
    )
    assert reasons(protection.unprotected) == expected


@pytest.mark.parametrize("watch", ["never", "always"])
def test_a_later_step_costs_only_what_changed(root, watch):
    make(root, TREE | {"node_modules/x/i.js": b"1"} | {f"uploads/{n}/f": b"\0" for n in range(5)})
    filesystem = Watched(root, settled=True)
    with Workspace(filesystem, watch=watch) as ws:
        for _ in range(2):
            with ws.record(protect=True):
                pass
        filesystem.calls.clear()
        with ws.record(protect=True) as step:
            make(root, {"uploads/3/f": b"\0changed"})
    assert [change.path for change in step.changes.kept_aside] == ["uploads/3/f"]
    assert {path for path in filesystem.paths("read") if path != ".gitignore"} == {"uploads/3/f"}
    listed = set(filesystem.paths("scan"))
    assert not [path for path in listed if path.startswith("node_modules")]
    assert ("uploads/1" in listed) == (watch == "never" or sys.platform != "linux")


def test_a_log_that_keeps_growing_does_not_fill_the_store(root, ws):
    rng = random.Random(1)
    log = root / "uploads/server.log"
    log.write_text(rng.randbytes(500_000).hex())
    for _ in range(60):
        with ws.record(protect=True), log.open("a") as file:
            file.write(rng.randbytes(50).hex() + "\n")
    assert ws.storage().bytes < 5 * log.stat().st_size
    assert reasons(ws.status().protection.unprotected) == {"uploads/server.log": Reason.GROWING}

    an_hour_ago = time.time() - 3600
    os.utime(log, (an_hour_ago, an_hour_ago))
    text = log.read_text()
    run(ws, root, "rm uploads/server.log")
    ws.undo()
    assert log.read_text() == text


def test_a_large_log_stays_protected_while_its_growth_wastes_little(root, ws):
    log = root / "uploads/server.log"
    log.write_text(random.Random(1).randbytes(2_000_000).hex())
    for _ in range(8):
        with ws.record(protect=True), log.open("a") as file:
            file.write("one more line\n")
    assert reasons(ws.status().protection.unprotected) == {}


def test_compaction_drops_old_data_before_any_step(root):
    versions = [random.Random(number).randbytes(30_000) for number in range(6)]
    make(root, {".gitignore": b"d/\n", "d/db": versions[0]})
    with Workspace.open(root, protect=100_000) as ws:
        steps = []
        for number, version in enumerate(versions[1:]):
            with ws.record(protect=True) as step:
                make(root, {"d/db": version, f"note{number}": b"x"})
            steps.append(step)
        result = ws.compact()
        assert result.steps == ()
        assert result.bytes >= 90_000
        assert ws.verify().ok
        ws.undo()
        assert (root / "d/db").read_bytes() == versions[-2]
        assert reasons(ws.undo(steps[0]).skipped) == {"d/db": Reason.UNRECOVERABLE}
    assert not (root / "note0").exists()


def test_a_compaction_during_a_step_keeps_what_it_saved(root, ws):
    before = snapshot(root)
    with ws.record(protect=True):
        sh(root, "rm -r uploads")
        ws.compact(keep_latest=0, keep_steps=0, keep_days=0)
    ws.undo()
    assert snapshot(root) == before


@pytest.mark.parametrize(
    "options", [{"protect": -1}, {"protect": True}, {"protect": "1GiB"}, {"rebuildable": "x"}]
)
def test_bad_options_are_refused(root, options):
    with pytest.raises(InvalidArgumentError, match=next(iter(options))):
        Workspace.open(root, **options)
