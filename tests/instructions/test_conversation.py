"""Directory instructions in a conversation."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from treehold import ConflictError, InstructionsDiscovered, Rule, Rules, Workspace

from support.processes import as_ordinary_user, cli
from support.trees import Link, contents, make, sh
from support.watching import next_event

FILES = {
    "AGENTS.md": b"root rule\n",
    "pkg/AGENTS.md": b"pkg rule\n",
    "pkg/CLAUDE.md": b"passed over\n",
    "pkg/a.py": b"",
    "pkg/sub/CLAUDE.md": "sub rule\r\n".encode("utf-16"),
    "other/AGENTS.md": b"other rule\n",
}


def rules(text):
    return [line.removesuffix(" rule") for line in (text or "").split("\n") if line.endswith(" rule")]


@pytest.fixture
def c(ws, root):
    make(root, FILES)
    conversation = ws.conversation("id")
    assert rules(conversation.baseline()) == ["root"]
    return conversation


def test_once_and_again_after_a_compaction(c, root):
    baseline = c.baseline()
    with ThreadPoolExecutor(3) as pool:
        told = list(
            pool.map(lambda path: (c.touch(path), c.update())[1], ["pkg/new.py", "pkg/a.py", "pkg"] * 2)
        )
    assert [rules(each) for each in told if each] == [["pkg"]]
    with Workspace.open(root) as restarted:
        c = restarted.conversation("id", directory="other")
        c.touch("pkg/a.py")
        assert c.update() is None and c.baseline() == baseline and len(c.events()) == 1
        c.compacted()
        assert rules(c.baseline()) == ["root", "pkg"] and c.update() is None
        c.compacted()
        assert rules(c.update()) == ["root", "pkg"]


def test_the_order_of_a_baseline(ws, root, tmp_path):
    make(root, FILES)
    make(tmp_path, {"mine.md": b"global rule"})
    c = ws.conversation("id", directory="pkg", global_file=tmp_path / "mine.md")
    c.touch("other/x")
    c.touch("pkg/sub/x")
    assert (
        rules(c.baseline()) == ["global", "root", "pkg", "other", "sub"] and str(tmp_path) not in c.baseline()
    )
    assert ws.instructions("pkg/x", names=["CLAUDE.md"]).count("passed over") == 1
    assert rules(cli(root, "instructions", "pkg/sub/new").stdout.decode()) == ["root", "pkg", "sub"]


def test_two_links_to_one_file_and_failed_discoveries(c, root):
    make(
        root,
        {
            "alias": Link("pkg"),
            "soft/AGENTS.md": Link("../pkg/AGENTS.md"),
            "hard/x": b"",
            "out/AGENTS.md": Link("/etc/passwd"),
        },
    )
    os.link(root / "pkg/AGENTS.md", root / "hard/AGENTS.md")
    for path in ("alias/a.py", "pkg/a.py", "soft/x", "hard/x", "out/x", "../..", "pkg/a.py/x", ""):
        c.touch(path)
    assert rules(c.update()) == ["pkg"] and len(c.events()) == 1


def test_a_discovery_is_a_public_event(ws, c):
    with ws.events() as events:
        c.at(7)
        c.touch("pkg/sub/x")
        first = next_event(events, InstructionsDiscovered)
    assert first == c.events()[0] == InstructionsDiscovered("id", "pkg/AGENTS.md", "pkg rule\n", 7, 1, ".")
    assert [getattr(each, "kind", None) for each in c.events(every=True)] == [
        "moved",
        "baseline",
        "at",
        None,
        None,
    ]


def test_a_discovery_for_a_directory_that_was_left_is_ignored(ws, c, monkeypatch):
    real = c._files.read

    def moving(*arguments, **options):
        monkeypatch.undo()
        ws.conversation("id").move("other")
        return real(*arguments, **options)

    monkeypatch.setattr(c._files, "read", moving)
    c.touch("pkg/a.py")
    assert c.events() == [] and rules(c.baseline()) == ["root", "other"]


def test_updates_tell_only_what_changed(c, root):
    c.touch("pkg/sub/x")
    c.update()
    c.touch("other")
    assert rules(c.update()) == ["other"]
    (root / "pkg/AGENTS.md").write_text("edited rule")
    assert rules(update := c.update()) == ["edited"] and "replace" in update
    (root / "AGENTS.md").unlink()
    assert c.update() == "The instructions from AGENTS.md no longer apply.\n"
    (root / "AGENTS.md").write_text("back rule")
    assert rules(c.update()) == ["back"] and c.update() is None


def test_a_pure_reordering_restates_all():
    from treehold._instructions.render import render_changes

    assert rules(
        render_changes({"a": "a rule", "b": "b rule"}, {"b": "b rule", "a": "a rule"}, 1000).text
    ) == [
        "b",
        "a",
    ]


@as_ordinary_user
def test_an_unreadable_file_keeps_its_last_content(root):
    make(root, FILES)
    with Workspace.open(root) as ws:
        c = ws.conversation("id", directory="pkg")
        c.baseline()
        sh(root, "chmod 0 pkg")
        assert c.update() is None
        c.compacted()
        assert rules(c.baseline()) == ["root", "pkg"]


def test_forks_and_moves(c):
    c.at(1)
    c.touch("pkg")
    c.update()
    c.at(2)
    c.touch("other")
    c.at(3)
    c.update()
    c.compacted()
    c.baseline()
    first = c.fork("first", at=1)
    second = c.fork("second", at=2)
    assert rules(first.baseline()) == ["root"] and first.update() is None and first.message == 1
    assert rules(second.update()) == ["other"] and c.update() is None
    with pytest.raises(FileExistsError):
        c.fork("first")
    assert rules(c.move("pkg/sub")) == rules(c.baseline()) == ["root", "pkg", "sub"] and c.events() == []


def test_a_revert_drops_what_came_after_and_can_undo_its_steps(ws, c, root):
    mine = ws.acting(conversation=c)
    c.at(1)
    mine.write_text("early", "1")
    c.at(2)
    c.touch("pkg")
    c.update()
    mine.write_text("late", "2")
    ws.write_text("theirs", "3")
    with ws.record(conversation=c):
        sh(root, "echo > shell")
        mine.write_text("inner", "4")
    ws.write_text("late", "changed by another")
    with pytest.raises(ConflictError):
        c.revert(to=1, files=True)
    assert len(c.events()) == 1
    ws.undo()
    assert c.revert(to=1, files=True).paths == ["inner", "late", "shell"] and c.message == 1
    assert contents(root).keys() - FILES.keys() == {"early", "theirs"}
    c.touch("pkg")
    assert rules(c.update()) == ["pkg"]


def test_a_large_root_file_does_not_starve_the_nearest_one(ws, root):
    make(root, {"AGENTS.md": "fill\xe9r\n".encode() * 6000, "p/AGENTS.md": b"near rule\n"})
    text = ws.conversation("id", directory="p").baseline()
    assert (
        rules(text) == ["near"]
        and "Read AGENTS.md for the rest" in text
        and 32_000 < len(text.encode()) <= 32 << 10
    )
    assert text == ws.instructions("p/x.py")


def test_a_removed_link_does_not_show_the_denied_file_that_it_led_to(ws, root):
    make(root, {".env": b"secret rule\n", "pkg/AGENTS.md": Link("../.env")})
    (free := ws.conversation("id", directory="pkg")).baseline()
    (root / "pkg/AGENTS.md").unlink()
    bound = ws.acting(authorizer=Rules([Rule("deny", "read", ".env")], default="allow")).conversation("id")
    assert rules(free.baseline()) == ["secret"]
    assert "secret" not in f"{bound.baseline()} {bound.events(every=True)} {bound.update()}"


def test_a_second_name_is_told_as_a_scope_and_not_as_content(c, root):
    make(root, {"twin/AGENTS.md": Link("../pkg/AGENTS.md")})
    c.touch("pkg/a.py")
    c.update()
    c.touch("twin/b.py")
    assert "twin" in (told := c.update()) and not rules(told) and len(c.events()) == 1


def test_the_budget_counts_headings_and_the_rest_follows(c, root):
    make(root, {f"d{n}/AGENTS.md": f"{n} rule\n".encode() for n in range(30)})
    for n in range(30):
        c.touch(f"d{n}/x")
    told = list(iter(lambda: c.update(max_bytes=1000), None))
    assert max(len(text.encode()) for text in told) <= 1000
    assert all(f"d{n}/AGENTS.md" in "".join(told) for n in range(30))


def test_a_revert_refuses_a_step_that_spans_the_message(c, ws, root):
    c.at(1)
    with ws.record(conversation=c) as step:
        (root / "one").write_bytes(b"")
    c.at(2)
    with ws.record(step=step, conversation=c):
        (root / "two").write_bytes(b"")
    with pytest.raises(ConflictError, match="undone whole"):
        c.revert(1, files=True)
    assert c.revert(0, files=True).paths == ["one", "two"]
