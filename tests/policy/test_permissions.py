"""Rules, approvals, and a denial on every road."""

import asyncio
import contextlib
import dataclasses
import inspect
import threading
from pathlib import Path

import pytest

from treehold import (
    Answer,
    Approvals,
    Archive,
    AsyncWorkspace,
    ChangeSet,
    Conversation,
    Edit,
    Rule,
    Rules,
    Transaction,
    TreeholdError,
    Workspace,
)

from support.trees import Link, commit_all, contents, make, reasons, snapshot

FILES = {"src/a": b"a\n", "src/key.pem": b"k\n", "src2/b": b"b\n", "docs/d": b"d\n", "to_src": Link("src")}


def ruled(ws, *rules, **options):
    return ws.acting(authorizer=Rules([Rule(*each) for each in rules], **options))


def is_allowed(handle, edit):
    """A preview must predict it."""
    outcomes = []
    for method in (handle.preview, handle.apply):
        try:
            outcomes.append(method(edit) is not None)
        except PermissionError:
            outcomes.append(False)
    assert outcomes[0] == outcomes[1]
    return outcomes[0]


ALL = ["read", "write"]
OPEN = "allow", ALL
PATCH = "diff --git a/src/key.pem b/out\nsimilarity index 100%\n{0} from src/key.pem\n{0} to out\n"


@pytest.mark.parametrize("in_draft", [False, True])
@pytest.mark.parametrize(
    "rules, edit, expected",
    [
        ([("allow", "write", "src")], Edit.replace("src/a", "a", "b"), True),
        ([("allow", "write_file", "src")], Edit.write_text("src/new/deep", ""), True),
        ([("allow", "write", "src")], Edit.write_text("src2/b", ""), False),
        ([("allow", "write_file", "src")], Edit.remove("src/a"), False),
        ([("allow", "write", "src/a"), ("deny", "write", "src")], Edit.write_text("src/a", ""), True),
        ([("deny", "write", "src"), ("allow", "write", "src/a")], Edit.write_text("src/a", ""), False),
        ([("allow", "write", "*")], Edit.write_text("src/a", ""), False),
        ([("deny", "write", "s*"), OPEN], Edit.write_text("src/a", ""), False),
        ([("deny", "write", "src"), OPEN], Edit.write_text("to_src/a", ""), False),
        ([("deny", "write", "to_src"), OPEN], Edit.write_text("to_src/a", ""), False),
        ([("deny", "write", "src"), OPEN], Edit.replace_across("a", "b"), False),
        ([("deny", "write", "**/*.pem"), OPEN], Edit.remove("src", recursive=True), False),
        ([("deny", "write", "**/*.pem"), OPEN], Edit.move("docs", "src", overwrite=True), False),
        ([("deny", "remove", "src"), OPEN], Edit.move("docs/d", "src/a", overwrite=True), False),
        ([("deny", "remove", "to_src"), OPEN], Edit.copy("docs/d", "to_src/a", overwrite=True), False),
        ([("allow", ["read", "copy"])], Edit.copy("src", "n"), True),
        ([("allow", ["read", "hardlink"])], Edit.hardlink("n", "src/a"), True),
        ([("deny", "write", "new/d"), OPEN], Edit.copy("docs", "new"), False),
        ([("allow", ALL, "src"), ("allow", ALL, "docs")], Edit.move("src/a", "docs/a"), False),
        ([("allow", ALL, "{src,docs}/**")], Edit.move("src/a", "docs/a"), True),
        ([("deny", "copy", "docs"), OPEN], Edit.copy("src/a", "docs/a"), False),
        ([("deny", "chmod"), OPEN], Edit.chmod("src/a", 0o755), False),
        ([("deny", "mkdir"), OPEN], Edit.mkdir("n"), False),
        *(
            ([("deny", "read", "**/*.pem"), OPEN], edit, False)
            for edit in (
                Edit.move("src", "n"),
                Edit.copy("to_src/key.pem", "n"),
                Edit.hardlink("n", "src/key.pem"),
                Edit.symlink("n", "src/key.pem"),
                Edit.patch(PATCH.format("rename")),
                Edit.patch(PATCH.format("copy")),
            )
        ),
    ],
)
def test_what_an_edit_needs(ws, root, rules, edit, expected, in_draft):
    make(root, FILES)
    before, handle = snapshot(root), ruled(ws, *rules)
    if in_draft:
        handle = handle.begin()
    assert is_allowed(handle, edit) == expected
    if in_draft:
        handle.commit()
    assert (snapshot(root) != before) == expected


def test_a_read_denial_covers_every_way_of_reading(root):
    make(root, {".env": b"KEY=dummy\n", "a.py": b"KEY = None\n", "link": Link(".env")})
    with Workspace.open(root, authorizer=Rules([Rule("deny", "read", "**/.env")], default="allow")) as ws:
        checkpoint = ws.checkpoint()
        assert [each.path for each in ws.search("KEY")] == ["a.py"] and list(ws.glob("*")) == ["a.py", "link"]
        for path in (".env", "link"):
            for at in (None, checkpoint):
                with pytest.raises(PermissionError):
                    ws.read(path, at=at)
        (change,) = ws.replace(".env", "dummy", "other")
        assert change.omission == "denied"
        assert (change.content(before=True), change.content()) == (None, None)
        assert not ws.diff(checkpoint) and ws.info("link").version is None


def test_a_search_goes_to_what_is_allowed_and_names_what_it_passes_over(ws, root):
    make(root, FILES)
    handle = ruled(ws, ("deny", "read_file", "**/*.pem"), ("allow", "read", "src"))
    page = handle.search(".", regex=True)
    assert [each.path for each in page] == ["src/a"] and reasons(page.skipped) == {"src/key.pem": "denied"}
    with pytest.raises(PermissionError):
        handle.list()


def test_going_back_and_committing_pass_the_gate(ws, root):
    make(root, FILES)
    start, tx = ws.checkpoint(), ws.begin("t")
    ws.write_text("src/a", "changed")
    tx.remove("src2", recursive=True)
    before, bound = snapshot(root), ruled(ws, ("deny", "write", "src*"), default="allow")
    for action in (
        bound.undo,
        lambda: bound.restore(start),
        lambda: bound.undo(dry_run=True),
        bound.resume("t").commit,
    ):
        with pytest.raises(PermissionError):
            action()
    assert snapshot(root) == before and ws.undo()


def asking(ws, handler, operations="write"):
    questions = []
    approvals = Approvals(lambda question: (questions.append(question), handler(question))[1])
    return ruled(ws, ("ask", operations), default="allow", ask=approvals), questions, approvals


def test_answers(ws, root, monkeypatch):
    answers = [
        Answer.deny("not now"),
        Answer.once(),
        Answer.always(),
        Answer.for_seconds(60),
        False,
        False,
        False,
    ]
    handle, questions, approvals = asking(ws.acting(author="bot"), lambda _: answers.pop(0))
    batch = [Edit.write_text("a", "1\n"), Edit.write_text("d/b", "2\n")]
    assert handle.preview(batch) and not questions
    with pytest.raises(PermissionError, match="not now"):
        handle.apply(batch)
    assert not contents(root) and (questions[0].paths, questions[0].author) == (("a", "d/b"), "bot")
    assert "+2" in questions[0].diff and handle.apply(batch)
    for text in "xyz":
        handle.write_text("a", text), handle.write_text("d/b", text)
    assert len(questions) == 4
    monkeypatch.setattr("treehold._policy.policy.time.monotonic", lambda: 1e12)
    handle.write_text("a", "still")
    for edit in (Edit.write_text("d/b", "late"), Edit.remove("a"), Edit.write_text("c", "")):
        with pytest.raises(PermissionError):
            handle.apply(edit)
    made_by = [(each.made_by, each.allowed) for each in approvals.audit_log]
    assert made_by[:7] == [("handler", False)] * 2 + [("handler", True)] * 4 + [("remembered", True)]


def test_the_log_of_rules_names_the_rule(ws):
    rules = Rules([rule := Rule("allow", "write", "a")])
    ws.acting(authorizer=rules).write_text("a", "")
    with pytest.raises(PermissionError):
        ws.acting(authorizer=rules).read("a")
    assert [(each.request.operation, each.allowed, each.made_by) for each in rules.audit_log] == [
        ("write_file", True, rule),
        ("read_file", False, "default"),
    ]


def test_waiting_holds_no_lock_and_a_changed_plan_is_asked_again(ws, root):
    make(root, {"f": b"1\n2\n3\n"})

    def handler(question):
        if len(questions) == 1:
            other = threading.Thread(target=ws.replace, args=("f", "3", "C"))
            other.start(), other.join(30)
        return True

    handle, questions, _ = asking(ws, handler)
    handle.replace("f", "1", "A")
    assert len(questions) == 2 and " C\n" in questions[1].diff and (root / "f").read_bytes() == b"A\n2\nC\n"


def test_a_draft_asks_at_commit_but_before_it_takes_in_a_file(ws, root):
    make(root, {"f": b"private\n"})
    handle, questions, _ = asking(ws, lambda _: ws.resume("t").mkdir("meanwhile") is not None)
    tx = handle.begin("t")
    tx.write_text("a", ""), tx.move("f", "g")
    assert not questions and tx.commit().paths == ["a", "g", "meanwhile"] and len(questions) == 2
    handle, questions, _ = asking(ws, lambda _: False, "read_file")
    assert handle.preview(Edit.copy("g", "h"))[0].diff is None and not handle.search("private")
    for action in (lambda: handle.read("g"), lambda: handle.begin().copy("g", "h")):
        with pytest.raises(PermissionError):
            action()
    with pytest.raises(ValueError) as raised:
        handle.apply([Edit.copy("g", "h"), Edit.replace("h", "privatE", "")])
    assert "private" not in str(raised.value) and len(questions) == 2


@pytest.mark.parametrize(
    "operation, path, edits",
    [
        ("write", "to_src", [Edit.write_text("to_src/a", "new")]),
        ("copy", ".", [Edit.copy("src/a", "n"), Edit.move("n", "m")]),
        ("hardlink", ".", [Edit.hardlink("n", "src/a")]),
        ("chmod", ".", [Edit.write_text("n", ""), Edit.chmod("n", 0o755)]),
    ],
)
def test_a_draft_is_no_way_around_a_question(ws, root, operation, path, edits):
    make(root, FILES)
    before, answers = snapshot(root), [False, True]
    handle = ruled(ws, ("ask", operation, path), default="allow", ask=Approvals(lambda _: answers.pop(0)))
    for edit in edits:
        (handle.resume("t") if ws.transactions() else handle.begin("t")).apply(edit)
    with pytest.raises(PermissionError):
        handle.resume("t").commit()
    assert snapshot(root) == before and (tx := handle.resume("t")).commit(keep_open=True)
    assert tx.write_text("other", "") and tx.commit() and not answers


def test_a_draft_asks_only_about_what_it_commits(ws, root):
    make(root, FILES)
    tx = ruled(ws, ("ask", "write", "to_src"), default="allow", ask=Approvals(lambda _: False)).begin()
    tx.apply([Edit.write_text("to_src/q", ""), Edit.write_text("ok", ""), Edit.write_text("fine", "")])
    assert tx.commit(keep_open=True, paths=["ok"])
    with pytest.raises(PermissionError):
        tx.commit()
    assert tx.remove("src/q") and tx.commit().paths == ["fine"]


@pytest.mark.parametrize("change", [lambda path: path.write_bytes(b"other"), lambda path: path.chmod(0o777)])
def test_leave_to_copy_is_no_leave_to_change_the_copy_in_a_checkout(ws, root, change):
    make(root, FILES)
    tx = ruled(ws, ("allow", ["read", "copy"])).begin()
    tx.copy("src/a", "n")
    with tx.checkout() as directory:
        change(directory / "n")
    with pytest.raises(PermissionError):
        tx.commit()


@pytest.mark.parametrize("ignored", [b"", b".env"])
def test_a_denied_name_that_is_written_in_a_checkout(ws, root, ignored):
    make(root, {".env": b"real\n", "a": b"1", ".gitignore": ignored})
    tx = ruled(ws, ("deny", ALL, ".env"), default="allow").begin()
    with tx.checkout() as directory:
        (directory / ".env").write_bytes(b"made up\n")
        assert tx.write_text("a", "2")
    with tx.checkout():
        assert tx.write_text("a", "3")
    with pytest.raises(TreeholdError, match="both sides"):
        tx.commit()
    assert tx.commit(paths=["a"], keep_open=True)
    assert contents(root) == {".env": b"real\n", "a": b"3", ".gitignore": ignored}


def test_a_directory_that_holds_a_denied_file_cannot_be_shared(ws, root):
    make(root, {".gitignore": b"deps\n", "deps/inner/key.pem": b"k"})
    with pytest.raises(PermissionError):
        entered(ruled(ws, ("deny", "read", "**/*.pem"), default="allow").begin().checkout(share=["deps"]))


def test_a_glob_names_what_would_need_an_answer(ws, root):
    make(root, FILES)
    handle = ruled(ws, ("ask", "read", "src"), default="allow", ask=Approvals(lambda _: True))
    assert reasons((page := handle.glob("src/a*")).incomplete) == {"src": "denied"} and not page
    assert reasons((page := handle.glob("s*/a*")).skipped) == {"src/a": "denied"} and not page


def test_an_async_handler(root):
    async def main():
        loop, asked = asyncio.get_running_loop(), asyncio.Event()

        async def handler(question):
            assert asyncio.get_running_loop() is loop
            if question.paths == ("never",):
                asked.set()
                await asyncio.Event().wait()
            return Answer.once()

        async with AsyncWorkspace.open(root, authorizer=Approvals(handler)) as ws:
            await ws.write_text("a", "1")
            task = asyncio.create_task(ws.write_text("never", ""))
            await asked.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    async def agreeing(question):
        return True

    asyncio.run(main())
    with Workspace.open(root, authorizer=Approvals(agreeing)) as ws:
        ws.write_text("b", "2")
    assert contents(root) == {"a": b"1", "b": b"2"}


@pytest.mark.parametrize(
    "make_it",
    [
        lambda: Rule("permit", "read"),
        lambda: Rule("deny", "reed"),
        lambda: Rule("deny", "read", "../x"),
        lambda: Rules([Rule("ask", "read")]),
        lambda: Workspace(authorizer=print),
        lambda: Workspace(authorizer=Approvals(lambda _: "yes")).mkdir("d"),
    ],
)
def test_bad_rules(make_it):
    with pytest.raises(ValueError):
        make_it()


SECRET = "hunter2"
HIDDEN = ["d/secret", "d/AGENTS.md"]


def everything_in(value, seen):
    """All the text that can be reached from a result through public names."""
    if isinstance(value, bytes | str):
        return [repr(value)]
    if id(value) in seen or isinstance(value, int | float | None | Workspace | Transaction | Conversation):
        return []
    seen[id(value)] = value
    inner = []
    if isinstance(value, Path):
        inner = list(contents(value).values()) if "checkouts" in value.parts else []
        return [*map(repr, inner), repr((value / ".git").exists() and "checkouts" in value.parts and SECRET)]
    if isinstance(value, Archive):
        with Workspace() as other:
            other.import_archive(value, "x")
            inner += list(other.search(".", regex=True))
    if isinstance(value, ChangeSet):
        inner.append(value.patch())
    if isinstance(value, BaseException):
        inner += [str(value), value.__cause__, value.__context__, vars(value)]
    if dataclasses.is_dataclass(value):
        for name in (name for name in dir(value) if name[0] != "_"):
            with contextlib.suppress(TreeholdError):
                inner += [each] if not callable(each := getattr(value, name)) else []
    if hasattr(value, "__iter__"):
        inner += value.values() if isinstance(value, dict) else value
    return [text for each in inner for text in everything_in(each, seen)]


def entered(manager):
    with manager as value:
        return value


def calls_on_files(handle, path, revisions):
    found = {
        name: [lambda name=name, at=at: getattr(handle, name)(path, at=at) for at in revisions]
        for name in ("read", "read_bytes", "read_text", "read_json", "read_link", "exists", "info")
    }
    for name in ("list", "tree", "archive"):
        found[name] = [
            lambda name=name, at=at, p=p: getattr(handle, name)(p, at=at)
            for at in revisions
            for p in (".", path)
        ]
    found["glob"] = [lambda: handle.glob("**", ignored=True)]
    found["search"] = [
        lambda at=at, root=root, ignored=ignored: handle.search(
            "hunt", at=at, root=root, ignored=ignored, context=5
        )
        for at in revisions
        for root in (".", path)
        for ignored in (False, True)
    ]
    patch = f"--- a/{path}\n+++ b/{path}\n@@ -1,2 +1,2 @@\n line one\n-pass hunter3\n+x\n"
    edits = {
        "write_text": (path, "new"),
        "write_bytes": (path, b"new"),
        "write_json": (path, 1),
        "append_text": (path, "x\n"),
        "append_bytes": (path, b"x"),
        "replace": (path, "pass hunter3", "x"),
        "insert": (path, 1, "x"),
        "edit_cell": (path, 1, "x"),
        "patch": (patch,),
        "replace_across": ("line one", "x"),
        "mkdir": (path,),
        "remove": (path,),
        "copy": (path, "n"),
        "move": ("d", "n"),
        "symlink": ("n", path),
        "hardlink": ("n", path),
        "chmod": (path, 0o700),
        "import_archive": (Workspace().archive(), path),
    }
    for name, arguments in edits.items():
        found[name] = [lambda name=name, arguments=arguments: getattr(handle, name)(*arguments)]
    for name in ("apply", "preview"):
        batch = [getattr(Edit, op)(*arguments) for op, arguments in edits.items()]
        found[name] = [
            lambda name=name, each=each: getattr(handle, name)(each, on_error="continue") for each in batch
        ]
    found["acting"] = [lambda: handle.acting(authorizer=Rules([], default="allow")).read(path)]
    return found


def pushed_secret(ws):
    """Push, and read the secret in a clone, which no rule binds."""
    remote = ws.root.with_name(f"{ws.root.name}-remote")
    ws.push(remote)
    with Workspace.clone(remote, ws.root.with_name(f"{ws.root.name}-clone")) as clone:
        return clone.read_text("d/secret")


def calls_on_workspace(ws, events):
    simple = "checkpoint checkpoints status steps history sync verify storage build_index undo redo"
    simple += " transactions accept_root kept_git"
    return {name: [getattr(ws, name)] for name in simple.split()} | {
        "blame": [lambda: ws.blame("d/secret"), lambda: ws.blame("link", at="c1")],
        "diff": [lambda: ws.diff("c1"), lambda: ws.diff(step="s1"), lambda: ws.diff("c1", paths=HIDDEN)],
        "restore": [lambda: ws.restore("c1", dry_run=True, force=True), lambda: ws.restore("c1", force=True)],
        "record": [lambda: entered(ws.record())],
        "abandon": [lambda: ws.abandon("s1")],
        "events": [events.drain],
        "compact": [lambda: ws.compact(dry_run=True)],
        "bisect": [lambda: ws.bisect(lambda state: "parent" not in state.read_text("d/secret"))],
        "export": [lambda: ws.export("exported")],
        "begin": [lambda: ws.begin().read("d/secret")],
        "transaction": [lambda: entered(ws.transaction()).result],
        "resume": [lambda: ws.resume("t").diff()],
        "step": [lambda: ws.step("s1")],
        "undiscard": [lambda: ws.resume("t").fork("gone").discard(), lambda: ws.undiscard("gone").diff()],
        "conversation": [lambda: ws.conversation("new", directory="d").baseline()],
        "instructions": [lambda: ws.instructions("d/secret")],
        **{name: [lambda name=name: getattr(ws, name)] for name in ("recoveries", "root", "read_only")},
        "push": [lambda: pushed_secret(ws)],
        "pull": [ws.pull],
        **dict.fromkeys(["open", "clone", "close"], ()),
    }


def calls_on_draft(tx, events):
    return {
        **{name: [getattr(tx, name)] for name in ("steps", "history", "undo", "redo")},
        "events": [events.drain],
        "step": [lambda: tx.step("s1")],
        "blame": [lambda: tx.blame("d/secret"), lambda: tx.blame("link")],
        "record": [lambda: entered(tx.record())],
        "abandon": [lambda: tx.abandon("s1")],
        "bisect": [lambda: tx.bisect(lambda state: "draft" not in state.read_text("d/secret"))],
        "export": [lambda: tx.export("drafted")],
        "checkout": [
            lambda: everything_in(entered(tx.checkout()), {}),
            lambda: entered(tx.checkout(share=["d"])),
        ],
        **{name: [getattr(tx, name)] for name in ("diff", "status", "commit", "rebase", "environment")},
        "resolve": [lambda: tx.resolve("d/secret", "parent"), tx.diff],
        "directory": [lambda: tx.directory],
        "is_in_use": [tx.is_in_use],
        "fork": [lambda: tx.fork().diff(against=tx.parent.begin()), lambda: tx.fork().commit(dry_run=True)],
        "parent": [lambda: tx.parent.read("d/secret")],
        "discard": [tx.discard],
    }


def calls_on_conversation(c):
    return {
        **{name: [getattr(c, name)] for name in ("baseline", "update", "compacted")},
        "events": [c.events, lambda: c.events(every=True)],
        "touch": [lambda: c.touch("d/secret"), c.update],
        "at": [lambda: c.at(5)],
        "fork": [lambda: c.fork("fork").baseline()],
        "revert": [lambda: c.revert(0, files=True)],
        "move": [lambda: c.move("d")],
        **dict.fromkeys(["directory", "message"], ()),
    }


def leaks(root, authorizer):
    """The names of the public methods that show the secret, after a history that is full of it."""
    text = f"line one\npass {SECRET}\n"
    make(root, dict.fromkeys(HIDDEN, text.encode()) | {"link": Link("d/secret")})
    commit_all(root)
    leaking = set()
    with Workspace.open(root) as free, (ws := free.acting(authorizer=authorizer)).events() as events:
        free.checkpoint(), free.begin("t").append_text("d/secret", "draft\n")
        (
            (conversation := free.conversation("c")).touch("d/secret"),
            conversation.baseline(),
            conversation.at(1),
        )
        free.acting(conversation=conversation).append_text("d/secret", "parent\n")
        free.build_index()
        start, tx = free.checkpoint(), ws.resume("t")
        subjects = [
            (Conversation, [calls_on_conversation(ws.conversation("c"))]),
            (
                Workspace,
                [
                    calls_on_workspace(ws, events),
                    *(calls_on_files(ws, p, [None, "c1"]) for p in ("d/secret", "link")),
                ],
            ),
            (Transaction, [calls_on_files(ws.begin(), "d/secret", [None]), calls_on_draft(tx, tx.events())]),
        ]
        for kind, tables in subjects:
            public = {name for name, _ in inspect.getmembers(kind) if name[0] != "_"}
            assert public == {name for table in tables for name in table}
            for name, call in (
                (name, call) for table in tables for name, calls in table.items() for call in calls
            ):
                try:
                    result = call()
                except TreeholdError as error:
                    result = error
                if SECRET in "".join(everything_in(result, {})):
                    leaking.add(name)
                if free.diff(start):
                    free.restore(start)
    return leaking


def test_no_method_shows_a_denied_file(tmp_path):
    (tmp_path / "bound").mkdir(), (tmp_path / "free").mkdir()
    assert (
        leaks(
            tmp_path / "bound", Rules([Rule("deny", "read_file", each) for each in HIDDEN], default="allow")
        )
        == set()
    )
    shown = {
        "read",
        "search",
        "diff",
        "history",
        "blame",
        "events",
        "archive",
        "replace",
        "patch",
        "commit",
        "checkout",
        "baseline",
        "undo",
        "push",
    }
    assert leaks(tmp_path / "free", None) >= shown


def test_the_repr_of_rules_shows_them_and_their_handler():
    assert repr(Rules([Rule("allow", "read", "src")], default="ask", ask=Approvals(print))) == (
        "Rules([Rule(effect='allow', operations=('read',), path='src')], default='ask', ask=Approvals(print))"
    )
