"""What `glob` and `grep` have in common."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from treehold import Page, Reason, Transaction, Workspace
from treehold._cli import jsonable, report, terminal
from treehold._cli.session import Session, session_command

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = (
    click.option(
        "--exclude", metavar="GLOB", multiple=True, help="Leave out what this matches. May be repeated."
    ),
    click.option("--ignored", is_flag=True, help="Look at ignored paths too."),
    click.option("--at", metavar="REV", help="Look at this revision."),
    click.option("--draft", metavar="NAME", help="Look at this draft."),
    click.option("--limit", type=click.IntRange(1, 1 << 60), help="Stop after this many results."),
    click.option(
        "--max-entries", type=click.IntRange(1, 1 << 60), help="Stop after looking at this many entries."
    ),
    click.option("--cursor", help="Go on where a cut result ended."),
)


def looking_command(function: F) -> Any:
    decorated = session_command()(function)
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def open_subject(session: Session, draft: str | None) -> Workspace | Transaction:
    """As with grep, 1 is kept for finding nothing."""
    session.failure_status = 2
    workspace = session.open(in_checkout=True, is_going_back=True)
    return (session.draft or workspace) if draft is None else workspace.resume(draft)


def shown(session: Session) -> Callable[[str], str]:
    """From a workspace path to one that starts at the current directory."""
    here = session.relative(".")
    return str if here == "." else lambda path: os.path.relpath("/" + path, "/" + here)


def finish(session: Session, page: Page[Any], items: Iterable[object], lines: Iterable[str]) -> int:
    if session.json:
        fields = {"next_cursor": page.next_cursor, "truncated": page.truncated, "limit": page.limit}
        gaps = {"skipped": jsonable.skipped(page.skipped), "incomplete": jsonable.skipped(page.incomplete)}
        terminal.print_json({"items": list(items)} | fields | gaps)
    else:
        if sys.stdout.isatty():
            terminal.page(terminal.render((line.expandtabs(4) for line in lines), sys.stdout))
        else:
            terminal.print_bytes("".join(line + "\n" for line in lines).encode("utf-8", "surrogateescape"))
            sys.stdout.flush()
        gaps_seen = [*page.skipped, *page.incomplete]
        terminal.note(
            *report.skipped_lines(gaps_seen),
            *[("  --ignored includes ignored paths", "dim")]
            * any(each.reason is Reason.IGNORED for each in gaps_seen),
            *[f"treehold: cut at {page.limit}. To go on: --cursor {page.next_cursor}"] * page.truncated,
        )
    return 0 if page else 1
