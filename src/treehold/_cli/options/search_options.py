"""The options and the output that `glob` and `grep` have in common."""

import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import click

from treehold import Page, Reason, Workspace
from treehold._cli import exit_status
from treehold._cli.options.globs import exclude_option
from treehold._cli.options.option_types import POSITIVE_COUNT
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, complete_draft_name, session_command

if TYPE_CHECKING:
    from treehold import Transaction

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_TAB_WIDTH = 4
_OPTIONS = (
    exclude_option,
    click.option("--ignored", is_flag=True, help="Look at ignored paths too."),
    click.option("--at", metavar="REV", help="Look at this revision."),
    click.option("--draft", metavar="NAME", shell_complete=complete_draft_name, help="Look at this draft."),
    click.option("--limit", type=POSITIVE_COUNT, help="Stop after this many results."),
    click.option("--max-entries", type=POSITIVE_COUNT, help="Stop after looking at this many entries."),
    click.option("--cursor", help="Go on where a cut result ended."),
)


def search_command(function: F) -> Any:
    """Give a command the common search options, and all that `session_command` gives."""
    decorated = session_command()(function)
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def open_searched_files(session: Session, draft_name: str | None) -> "Workspace | Transaction":
    """Return what is to be searched: the named draft, the current checkout's draft, or the workspace.

    From here on, a failure has the exit status of a failed search.
    """
    session.failure_status = exit_status.SEARCH_FAILURE
    workspace = session.open(allows_checkout=True, tolerates_bad_config=True)
    if draft_name is not None:
        return workspace.resume(draft_name)
    return session.draft or workspace


def path_formatter(session: Session) -> Callable[[str], str]:
    """Return a function that turns a workspace path into one that starts at the current directory."""
    current_directory = session.relative(".")
    if current_directory == ".":
        return str  # It is called for every result, and this is the quickest way to change nothing.
    return lambda path: os.path.relpath("/" + path, "/" + current_directory)


def print_page(session: Session, page: Page[T], *, json_items: Iterable[object], lines: Iterable[str]) -> int:
    """Print a page of results, and return the exit status.

    Only one of `json_items` and `lines` is consumed, so both should be lazy.
    """
    if session.json:
        terminal.print_json(dataclasses.replace(page, items=()).to_dict() | {"items": list(json_items)})
    else:
        _print_lines(lines)
        terminal.note(*_remarks(page))
    return exit_status.SUCCESS if page else exit_status.NO_MATCH


def _print_lines(lines: Iterable[str]) -> None:
    """Give a terminal the lines escaped and paged, and a pipe the exact bytes of names."""
    if sys.stdout.isatty():
        terminal.page(terminal.render((line.expandtabs(_TAB_WIDTH) for line in lines), sys.stdout))
    else:
        terminal.print_bytes("".join(line + "\n" for line in lines).encode("utf-8", "surrogateescape"))
        sys.stdout.flush()


def _remarks(page: Page[T]) -> Iterator[terminal.Line]:
    """Yield the lines that say what the page leaves out, and how to get it."""
    left_out = [*page.skipped, *page.incomplete]
    yield from report.skipped_lines(left_out)
    # A revision holds nothing of an ignored directory, so that is left out even with --ignored.
    has_ignored_flag = click.get_current_context().params["ignored"]
    if not has_ignored_flag and any(item.reason is Reason.IGNORED for item in left_out):
        yield "  --ignored includes ignored paths", "dim"
    if page.truncated:
        yield f"treehold: cut at {page.limit}. To go on: --cursor {page.next_cursor}"
