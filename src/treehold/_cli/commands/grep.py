"""`treehold grep`: search the contents of files, and print the matches as grep does."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

from treehold import ConfigError, Match
from treehold._cli.options import search_options
from treehold._cli.options.globs import check_paths_exist, glob_from_root
from treehold._cli.options.option_types import POSITIVE_COUNT
from treehold._cli.session import Session
from treehold._config import parse_size
from treehold._plain_data import plain

_MAX_CONTEXT_LINES = 1000
_NO_SIZE_LIMIT = 1 << 61
_WHOLE_LINE = 0
"""Stands for the column of a line that is printed whole."""


@click.command("grep")
@click.argument("pattern")
@click.argument("globs", metavar="[PATH or GLOB]...", nargs=-1)
@click.option("-E", "--regex", is_flag=True, help="PATTERN is a regular expression, in ripgrep's syntax.")
@click.option("-i", "--ignore-case", is_flag=True, help="Match either case.")
@click.option("-U", "--multiline", is_flag=True, help="Let a match span lines.")
@click.option(
    "-C",
    "--context",
    type=click.IntRange(0, _MAX_CONTEXT_LINES),
    default=0,
    metavar="N",
    help="Show this many lines around each match.",
)
@click.option("-l", "--files", is_flag=True, help="Print only the files.")
@click.option("-c", "--count", is_flag=True, help="Print how many lines match in each file.")
@click.option("--max-files", type=POSITIVE_COUNT, help="Stop after this many files with matches.")
@click.option("--max-bytes", type=POSITIVE_COUNT, help="Stop at this much output.")
@click.option(
    "--max-file-size", metavar="SIZE", default="64 MiB", show_default=True, help="Pass over larger files."
)
@search_options.search_command
def command(
    session: Session,
    pattern: str,
    globs: tuple[str, ...],
    exclude: tuple[str, ...],
    draft: str | None,
    files: bool,
    count: bool,
    max_file_size: str,
    **options: Any,
) -> int:
    """Search for text or a regular expression.

    Without a path, it searches the current directory.

    Each line is printed as PATH:LINE:COLUMN:TEXT. The exit status is 1 for no match, and 2 for a failure.
    """
    # The options that are not named above have the names of the library's parameters.
    options["max_file_size"] = _parse_max_file_size(max_file_size)
    searched = search_options.open_searched_files(session, draft)
    check_paths_exist(session, searched, globs, at=options["at"])
    pattern = _join_escaped_bytes(pattern)
    options["include"] = [glob_from_root(session, glob) for glob in globs or ["."]]
    options["exclude"] = [glob_from_root(session, glob) for glob in exclude]
    format_path = search_options.path_formatter(session)

    if files:
        paths = searched.search(pattern, output="files", **options)
        return search_options.print_page(session, paths, json_items=paths, lines=map(format_path, paths))
    if count:
        counts = searched.search(pattern, output="counts", **options)
        return search_options.print_page(
            session,
            counts,
            json_items=map(plain, counts),
            lines=(f"{format_path(file.path)}:{file.lines}" for file in counts),
        )
    matches = searched.search(pattern, output="matches", **options)
    return search_options.print_page(
        session,
        matches,
        json_items=map(plain, matches),
        lines=_match_lines(matches, format_path, has_context=options["context"] > 0),
    )


def _parse_max_file_size(text: str) -> int:
    try:
        return parse_size("--max-file-size", text) or _NO_SIZE_LIMIT
    except ConfigError as error:
        raise click.UsageError(error.message) from error


def _join_escaped_bytes(pattern: str) -> str:
    """Return the pattern as it was typed. In an ASCII locale, other characters arrive as escaped bytes."""
    return pattern.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")


def _match_lines(
    matches: Iterable[Match], format_path: Callable[[str], str], *, has_context: bool
) -> Iterator[str]:
    """Yield the lines to print: each once, and with `--` between stretches if they have context."""
    previous: tuple[str, int] | None = None
    for path, file_matches in itertools.groupby(matches, lambda match: match.path):
        shown_path = format_path(path)
        for (number, _), text in sorted(_lines_by_position(file_matches).items()):
            if has_context and previous not in (None, (path, number), (path, number - 1)):
                yield "--"
            previous = (path, number)
            yield shown_path + text


def _lines_by_position(matches: Iterable[Match]) -> dict[tuple[int, int], str]:
    """Return what follows the path on each line printed for one file, by line number and column.

    A line that is too long to print is shown in as many excerpts as its matches need.
    """
    context_lines: dict[int, str] = {}
    lines: dict[tuple[int, int], str] = {}
    excerpt_end = (0, 0)  # The line and column at which the latest excerpt ends.
    for match in matches:
        first_number = match.line_number
        own_lines = match.line.split("\n")
        context_lines.update(enumerate(match.before, first_number - len(match.before)))
        context_lines.update(enumerate(match.after, first_number + len(own_lines)))
        if match.clipped_at is None:
            for number, line in enumerate(own_lines, first_number):
                column = match.column if number == first_number else 1
                lines.setdefault((number, _WHOLE_LINE), f":{number}:{column}:{line}")
        elif (first_number, match.column + len(match.text)) > excerpt_end:
            excerpt = own_lines[0]
            excerpt_end = (first_number, match.clipped_at + len(excerpt))
            lines[first_number, match.column] = f":{first_number}:{match.column}:\u2026{excerpt}\u2026"

    matching_numbers = {number for number, _ in lines}
    for number, line in context_lines.items():
        if number not in matching_numbers:
            lines[number, _WHOLE_LINE] = f"-{number}-{line}"
    return lines
