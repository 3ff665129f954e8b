"""A user's program, for `test_types.py` to check with mypy and pyright. It is never run.

Each line that ends in `# wrong` must be rejected by both, and no other line may be.
"""

from pathlib import Path
from typing import assert_type

import treehold
from treehold import (
    ABSENT,
    Applied,
    AsyncTransaction,
    AsyncWorkspace,
    Content,
    Edit,
    Match,
    MatchCount,
    Mount,
    NotFoundError,
    Output,
    Page,
    Step,
    Transaction,
    Watch,
    Workspace,
)
from treehold.tools import Toolbox, ToolResult


def opening() -> None:
    assert_type(Workspace.open("project", watch="always", ignore=["*.log"]), Workspace)
    Workspace.open({".": "app", "lib": Mount("lib", watch=Watch.AFTER_ACTION)}, recording="paths")
    Workspace.open("project", watch="allways")  # wrong
    Workspace.open("project", recording="none")  # wrong
    Workspace.open("project", autor="me")  # wrong
    Mount("lib", author="me")  # wrong


def editing(ws: Workspace) -> None:
    assert_type(ws.write_text("a", "x", expect=ABSENT, encoding="cp850"), Applied)
    assert_type(ws.replace(Path("a"), "old", "new", all=True), Applied)
    assert_type(ws.apply([Edit.mkdir("d")], on_error="continue").step, Step | None)
    assert_type(ws.acting(author="x"), Workspace)
    ws.write_text("a", b"x")  # wrong
    ws.replace("a", "old")  # wrong
    ws.apply([], on_error="ignore")  # wrong
    ws.history(kinds=["undone"])  # wrong
    ws.events(effects="renamed")  # wrong


def searching(ws: Workspace, output: Output) -> None:
    assert_type(ws.search("x"), Page[Match])
    assert_type(ws.search("x", regex=True, output="matches"), Page[Match])
    assert_type(ws.search("x", output="files", include="*.py"), Page[str])
    assert_type(ws.search("x", output=Output.COUNTS), Page[MatchCount])
    assert_type(ws.search("x", output=output), Page[Match | str | MatchCount])
    assert_type(ws.glob("*", kind="file"), Page[str])
    print(ws.search("x", output="files")[0].line_number)  # wrong
    ws.search("x", output="lines")  # wrong
    ws.search("x", regexp=True)  # wrong
    ws.glob("*", kind="folder")  # wrong


def drafting(ws: Workspace) -> None:
    with ws.transaction() as tx:
        assert_type(tx.acting(author="x"), Transaction)
        assert_type(tx.read("a"), Content)
        assert_type(tx.parent, Workspace)
        tx.resolve("a", "draft")
        tx.resolve("a", "mine")  # wrong
        tx.commit(strategy="force")  # wrong


async def awaiting() -> None:
    async with AsyncWorkspace.open("project") as ws:
        assert_type(await ws.write_text("a", "x"), Applied)
        assert_type(await ws.read_text("a"), str)
        assert_type(await ws.undo("s1", dry_run=True), Applied)
        assert_type(await ws.search("x"), Page[Match])
        assert_type(await ws.search("x", output="counts"), Page[MatchCount])
        chat = await ws.conversation("chat", directory="src")
        assert_type(await chat.update(), str | None)
        assert_type(ws.acting(author="x", conversation=chat), AsyncWorkspace)
        async with ws.transaction() as tx:
            assert_type(tx.acting(author="x"), AsyncTransaction)
            assert_type(await tx.commit(), Applied)
        assert_type(await Toolbox(ws).acall("workspace_list"), ToolResult)
        await ws.write_text("a", 1)  # wrong
        await ws.search("x", output="lines")  # wrong
        await ws.conversation("chat", folder="src")  # wrong
        ws.acting(writer="x")  # wrong
        ws.read_text("a").upper()  # wrong


def catching(ws: Workspace) -> None:
    try:
        ws.read("missing")
    except NotFoundError as error:
        assert_type(error.hint, str | None)
    except treehold.NoSuchError:  # wrong
        pass
