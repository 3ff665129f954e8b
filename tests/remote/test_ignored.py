"""Files that are older than their ignore rules, and files whose rules are not pushed."""

import pytest

from treehold import ConflictError, NotPermittedError, Reason, Remote, Workspace

from support.remotes import all_objects
from support.trees import contents, make, snapshot

RULES = ".env\nkeys/\n"
REPOSITORY = {".git/HEAD": b"ref: refs/heads/main\n", ".git/objects/x": b"", ".git/refs/x": b""}


def write_secrets(files):
    files.write_text("a", "public")
    files.write_text("app/.env", "SECRET 1")
    files.write_text("keys/deep/key", "SECRET 2")
    files.write_text("gone/.env", "SECRET 3")


@pytest.mark.parametrize("source", [".gitignore", "exclude", "option"])
def test_what_was_saved_before_its_rule_is_not_pushed(ws, root, directory_url, clone, source):
    make(root, REPOSITORY)
    write_secrets(ws)
    first = ws.checkpoint()
    with ws.record():
        (root / "app/.env").write_text("SECRET 4")
    ws.remove("gone", recursive=True)
    draft = ws.begin("idea")
    draft.write_text("app/.env", "SECRET 5")
    draft.write_text("b", "drafted")
    ws.write_text("app/.env", "SECRET 6")
    draft.rebase()
    if source == "option":
        Workspace.open(root, ignore=RULES.split()).close()
    else:
        make(root, {".git/info/exclude" if source == "exclude" else source: RULES.encode()})

    result = ws.push(directory_url)
    assert b"SECRET" not in all_objects(directory_url)
    assert {item.path for item in result.skipped} == {"app/.env", "keys"}
    assert result.sent_earlier == ()
    assert Remote(directory_url).verify().ok
    copy = clone(directory_url)
    assert copy.read_text("a", at=first.id) == "public"
    assert copy.resume("idea").read_text("b") == "drafted"

    copy.write_text("a", "changed")
    copy.checkpoint()
    copy.push()
    ws.pull()
    assert ws.read_text("gone/.env", at=first.id) == "SECRET 3"
    assert ws.read_text("app/.env", at="s2") == "SECRET 1"
    assert "SECRET 4" in ws.diff(step="s5").patch()
    assert draft.read_text("app/.env") == "SECRET 5"


@pytest.mark.parametrize("is_discarded", [False, True])
def test_a_drafts_own_rule_counts(ws, directory_url, clone, is_discarded):
    draft = ws.begin("idea")
    write_secrets(draft)
    draft.write_text(".gitignore", RULES)
    if is_discarded:
        draft.discard()
    ws.push(directory_url)
    assert b"SECRET" not in all_objects(directory_url)
    if not is_discarded:
        copy = clone(directory_url)
        copy.resume("idea").commit()
        assert set(snapshot(copy.root)) == {".gitignore", "a", "app", "gone"}
        copy.push()
        with pytest.raises(ConflictError, match="ignored file"):
            ws.pull()


def test_a_push_says_what_an_earlier_one_has_sent(ws, directory_url):
    write_secrets(ws)
    ws.remove("gone", recursive=True)
    ws.push(directory_url)
    ws.write_text("app/.env", "NEWER")
    ws.write_text("late/.env", "NEWER too")
    ws.write_text(".gitignore", RULES)
    assert ws.push().sent_earlier == ("app/.env", "gone/.env", "keys")
    assert b"NEWER" not in all_objects(directory_url)
    ws.write_text("a", "later")
    assert ws.push().sent_earlier == ()


@pytest.mark.parametrize("arrival", ["clone", "clone among files", "pull"])
def test_a_file_that_only_git_excludes_stays_ignored(ws, root, directory_url, clone, tmp_path, arrival):
    make(root, REPOSITORY | {".git/info/exclude": b"notes*\nkeys/\n"})
    make(tmp_path / "copy", {"other": b""} if arrival == "clone among files" else {})
    if arrival == "pull":
        ws.push(directory_url, key="key")
        clone(directory_url, tmp_path / "copy", key="key").close()
    make(root, {"d/notes [1]": b"SECRET 1", "keys/key": b"SECRET 2"})
    ws.push(directory_url, key="key")
    if arrival != "pull":
        clone(directory_url, tmp_path / "copy", key="key").close()

    with Workspace.open(tmp_path / "copy") as copy:
        copy.pull(key="key")
        assert (copy.root / "d/notes [1]").read_text() == "SECRET 1"
        with copy.record() as step:
            make(copy.root, {"d/notes [1]": b"SECRET 3", "keys/key": b"SECRET 4"})
        assert not step.changes
        copy.push()
        skipped = {item.path: item.reason for item in copy.push(tmp_path / "plain").skipped}
    assert skipped == {"d/notes [1]": Reason.KEPT_ASIDE, "keys": Reason.IGNORED}
    assert b"SECRET" not in all_objects(str(tmp_path / "plain"))
    assert (clone(directory_url, key="key").root / "d/notes [1]").read_text() == "SECRET 3"


def test_a_file_that_git_no_longer_excludes_is_ordinary_again(ws, root, directory_url, clone):
    make(root, REPOSITORY | {".git/info/exclude": b"notes\n", "notes": b"notes"})
    ws.push(directory_url)
    copy = clone(directory_url)
    make(root, {".git/info/exclude": b""})
    ws.push()
    copy.pull()
    assert "notes" not in [item.path for item in copy.push().skipped]
    assert copy.read_text("notes") == "notes"


@pytest.mark.parametrize("has_pushed", [False, True])
@pytest.mark.parametrize("age", ["older", "newer", "deleted since"])
@pytest.mark.parametrize("how", ["undo", "restore"])
def test_a_push_does_not_send_what_an_undone_rule_hid(ws, root, directory_url, how, age, has_pushed):
    secrets = {"app/.env": b"SECRET 1", "keys/deep/key": b"SECRET 2"}
    make(root, {"app/main": b"public"} | (secrets if age == "older" else {}))
    ws.checkpoint()
    step = ws.write_text(".gitignore", RULES).step
    make(root, secrets)
    if has_pushed:
        ws.push(directory_url)
    if how == "undo":
        ws.undo(step)
    else:
        ws.restore(f"{step.id}^", paths=".gitignore")
    if age == "deleted since":
        ws.remove("app/.env")
        ws.remove("keys", recursive=True)

    for _ in range(2):
        with pytest.raises(NotPermittedError, match=r"rule for app/\.env, keys/deep/key, which"):
            ws.push(directory_url)
    ws.write_text(".gitignore", RULES)
    ws.push(directory_url)
    assert b"SECRET" not in all_objects(directory_url)


def test_a_redo_does_not_expose_a_file_either(ws, root, directory_url):
    make(root, {".gitignore": RULES.encode()})
    ws.remove(".gitignore")
    ws.undo()
    make(root, {".env": b"SECRET"})
    ws.redo()
    with pytest.raises(NotPermittedError, match=r"rule for \.env,"):
        ws.push(directory_url)


@pytest.mark.parametrize("way", ["unignore", "key", "sent before", "undone too", "deleted by hand"])
def test_a_push_goes_ahead_if_an_undone_rule_exposes_nothing_by_accident(ws, root, directory_url, clone, way):
    key = "key" if way == "key" else None
    if way == "sent before":
        make(root, {".env": b"older"})
        ws.push(directory_url)
    with ws.record():
        make(root, {".gitignore": RULES.encode()} | ({".env": b"SECRET"} if way == "undone too" else {}))
    if way != "undone too":
        make(root, {".env": b"meant"})
    ws.remove(".gitignore") if way == "deleted by hand" else ws.undo()
    if way == "unignore":
        Workspace.open(root, unignore=[".env"]).close()
    ws.push(directory_url, key=key)
    expected = {} if way == "undone too" else {".env": b"meant"}
    assert contents(clone(directory_url, key=key).root) == expected


def test_a_file_stays_ignored_if_a_machine_that_lacks_it_undoes_its_rule(ws, root, directory_url, clone):
    ws.write_text(".gitignore", RULES)
    make(root, {".env": b"SECRET 1", "keys/key": b"SECRET 2"})
    ws.push(directory_url)
    copy = clone(directory_url)
    copy.undo()
    copy.push()
    ws.pull()
    assert not (root / ".gitignore").exists()
    ws.write_text("a", "later")
    assert {item.path for item in ws.push().skipped} == {".env", "keys"}
    assert b"SECRET" not in all_objects(directory_url)


@pytest.mark.parametrize("pulls_between", [False, True])
def test_a_file_stays_ignored_if_another_machine_fills_its_directory(
    ws, root, directory_url, clone, pulls_between
):
    ws.write_text(".gitignore", RULES)
    make(root, {"keys/key": b"SECRET 1", "keys/deep/key": b"SECRET 2", "keys/own/key": b"SECRET 3"})
    ws.push(directory_url)
    copy = clone(directory_url)
    copy.undo()
    copy.push()
    if pulls_between:
        ws.pull()
    copy.write_text("keys/deep/notes", "notes")
    copy.push()
    ws.pull()
    ws.write_text("keys/deep/notes", "edited")
    ws.write_text("keys/later", "later")
    assert {item.path for item in ws.push().skipped} == {"keys/key", "keys/deep/key", "keys/own"}
    assert b"SECRET" not in all_objects(directory_url)
    copy.pull()
    assert contents(copy.root) == {"keys/deep/notes": b"edited", "keys/later": b"later"}


def test_a_rule_that_was_deleted_by_hand_is_not_blamed_on_the_undo_of_another(ws, root, directory_url, clone):
    make(root, {".gitignore": b"vendor/\n", "vendor/library": b"meant"})
    ws.write_text(".gitignore", "vendor/\n*.log\n")
    ws.undo()
    ws.remove(".gitignore")
    ws.push(directory_url)
    assert contents(clone(directory_url).root) == {"vendor/library": b"meant"}


@pytest.mark.parametrize("revision", ["checkpoint", "step"])
def test_a_clones_status_lists_only_the_ignored_paths_that_it_has(ws, root, directory_url, clone, revision):
    make(root, {".gitignore": RULES.encode(), ".env": b"SECRET 1", "keys/key": b"SECRET 2"})
    ws.checkpoint()
    if revision == "step":
        ws.write_text("a", "a")
    ws.push(directory_url)
    copy = clone(directory_url)
    status = copy.status()
    assert status.changes.skipped == status.omitted == ()
    make(copy.root, {"keys/own": b"own"})
    assert [item.path for item in copy.status().changes.skipped] == ["keys"]
