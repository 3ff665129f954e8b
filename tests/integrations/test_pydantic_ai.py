import asyncio
import os
import shutil

import pytest
from pydantic_ai import Agent, RunContext, workspaces
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import conformance

from treehold import Limits, Workspace
from treehold.integrations.pydantic_ai import TreeholdBackend, toolset
from treehold.tools import Toolbox

from support.tooling import replace, write
from support.trees import Link, contents, make, snapshot


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def files(box):
    return workspaces.Workspace(TreeholdBackend(box))


class TestConformance(conformance.WorkspaceBackendSuite):
    @pytest.fixture
    def backend(self, box):
        return TreeholdBackend(box)

    @pytest.fixture
    def has_real_posix_shell(self):
        return False

    @pytest.fixture
    def destructive_backend(self, box):
        return lambda: TreeholdBackend(box)

    @pytest.fixture
    def attach_backend(self, box):
        return lambda ref: TreeholdBackend(box)

    @pytest.fixture
    def destroy_environment(self, root):
        async def destroy(backend):
            shutil.rmtree(root)

        return destroy


@pytest.mark.anyio
@pytest.mark.parametrize(
    "rule",
    [
        "test_realpath_and_entries_follow_symlinks",
        "test_writes_go_through_a_symlink",
        "test_move_and_copy_replace_a_symlink_at_dst_not_its_target",
        "test_a_tree_with_a_directory_symlink_moves_and_copies_whole_or_not_at_all",
        "test_a_symlink_to_a_directory_is_never_copied_into_its_target",
    ],
)
async def test_the_rules_that_want_a_shell_only_to_make_links(box, monkeypatch, rule):
    made = []

    async def symlink(backend, target, link, directory=False):
        os.symlink(target, link)
        made.append(link)
        return True

    monkeypatch.setattr(conformance, "_commands", lambda backend: backend)
    monkeypatch.setattr(conformance, "_symlink", symlink)
    await getattr(conformance.WorkspaceBackendSuite(), rule)(TreeholdBackend(box))
    assert made


@pytest.mark.anyio
async def test_each_change_of_the_backend_can_be_undone(root, ws, files, encoded):
    before = snapshot(root)
    await files.copy("utf-16.txt", "d/copy.txt")
    await files.write_bytes("bom.txt", await files.read_bytes("latin-1.txt"))
    await files.move("d/copy.txt", "crlf.txt")
    await files.remove("d")
    assert contents(root)["bom.txt"] == before["latin-1.txt"][0]
    assert contents(root)["crlf.txt"] == before["utf-16.txt"][0]
    for _ in range(4):
        ws.undo()
    assert snapshot(root) == before


@pytest.mark.anyio
async def test_the_rules_bind_the_backend(root, guarded):
    before, files = snapshot(root), workspaces.Workspace(TreeholdBackend(guarded))
    for attempt in (
        lambda: files.read_bytes(".env"),
        lambda: files.read_bytes("link"),
        lambda: files.write_text("treehold.toml", ""),
        lambda: files.copy(".env", "b.txt"),
        lambda: files.move("a.txt", ".env"),
        lambda: files.remove(".env"),
        lambda: files.write_text("../beside.txt", ""),
    ):
        with pytest.raises(PermissionError, match=r"This is not permitted|outside the workspace"):
            await attempt()
    assert [each.name for each in await files.list_dir(".")] == ["a.txt", "link", "treehold.toml"]
    assert snapshot(root) == before and not (root.parent / "beside.txt").exists()


@pytest.mark.anyio
async def test_a_link_that_leads_outside_is_not_followed(root, files):
    (root.parent / "private").write_text("x")
    make(root, {"out": Link("../private")})
    with pytest.raises((ValueError, PermissionError)) as caught:
        await files.read_bytes("out")
    assert "private" not in str(caught.value) and (await files.stat("out")).size is None


@pytest.mark.anyio
async def test_a_limit_is_an_error_of_the_workspace(ws):
    backend = TreeholdBackend(Toolbox(ws.acting(limits=Limits(max_write_bytes=1))))
    with pytest.raises(workspaces.WorkspaceError, match="limit"):
        await backend.write_bytes("a", b"too long")


@pytest.mark.anyio
async def test_the_backend_goes_on_in_a_new_draft_after_a_commit(root, ws):
    files = workspaces.Workspace(TreeholdBackend(Toolbox(ws, draft="review")))
    await files.write_text("a", "1")
    assert await files.read_text("a") == "1" and contents(root) == {}
    ws.resume("review").commit()
    await files.write_text("b", "2")
    assert contents(root) == {"a": b"1"} and ws.resume("review").read_text("b") == "2"


@pytest.mark.anyio
async def test_a_workspace_in_memory_has_a_made_up_directory():
    with Workspace() as ws:
        files = workspaces.Workspace(TreeholdBackend(Toolbox(ws)))
        await files.write_text("/workspace/a", "1")
        assert await files.working_dir() == "/workspace" and ws.read_text("a") == "1"


def scripted(*turns):
    waiting = [[ToolCallPart(name, arguments) for name, arguments in turn] for turn in turns]
    return FunctionModel(lambda *_: ModelResponse(waiting.pop(0) if waiting else [TextPart("done")]))


def returns(agent, **options):
    messages = asyncio.run(agent.run("go", **options)).all_messages()
    return [part for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]


def run(box, *turns):
    return returns(Agent(scripted(*turns), toolsets=[toolset(box)]))


def apply(*edits):
    return "workspace_apply", {"edits": list(edits)}


def test_a_tool_of_an_agent_reaches_the_backend(root, box):
    async def note(context: RunContext, text: str) -> None:
        await context.workspace.write_text("note.txt", text)

    returns(Agent(scripted([("note", {"text": "hi"})]), tools=[note]), workspace=TreeholdBackend(box))
    assert contents(root) == {"note.txt": b"hi"}


def test_parallel_edits_keep_each_files_form(root, box, encoded):
    results = run(box, [apply(replace(name, "old\n", "new\nmore\n")) for name in encoded])
    assert [each.outcome for each in results] == ["success"] * 4 and contents(root) == encoded


def test_failures_are_marked_and_never_end_the_run(root, guarded):
    before = snapshot(root)
    results = run(
        guarded,
        [("workspace_read", {"path": "link"})],
        [apply(replace("treehold.toml", "deny", "allow"))],
        [apply(write("a.txt", "never read"))],
        [("workspace_apply", {"edits": [write("b.txt", "")], "dryrun": True})],
    )
    codes = ["permission_denied", "permission_denied", "conflict", "invalid_arguments"]
    assert [(each.outcome, each.content.split()[1]) for each in results] == [
        ("failed", f"({c}):") for c in codes
    ]
    assert snapshot(root) == before


def test_an_image_reaches_the_model_as_one(box, picture):
    [result] = run(box, [("workspace_read", {"path": "a.png"})])
    assert [(each.data, each.media_type) for each in result.files] == [(picture, "image/png")]


def test_the_backend_works_in_a_draft_that_the_model_began(root, box, files):
    run(box, [("workspace_draft", {"action": "begin"})])
    asyncio.run(files.write_text("a", "1"))
    assert contents(root) == {}
    run(box, [("workspace_draft", {"action": "commit"})])
    assert contents(root) == {"a": b"1"}
