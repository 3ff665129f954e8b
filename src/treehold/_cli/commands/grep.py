import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

from treehold import ConfigError, Match, Page
from treehold._cli import search_options
from treehold._cli.globs import check_named, from_root
from treehold._cli.session import Session
from treehold._config import parse_size

_COUNT = click.IntRange(1, 1 << 60)


@click.command("grep")
@click.argument("pattern")
@click.argument("globs", metavar="[PATH or GLOB]...", nargs=-1)
@click.option("-E", "--regex", is_flag=True, help="PATTERN is a regular expression.")
@click.option("-i", "--ignore-case", is_flag=True, help="Match either case.")
@click.option("-U", "--multiline", is_flag=True, help="Let a match span lines.")
@click.option(
    "-C", "--context", type=click.IntRange(0, 1000), default=0, help="Show this many lines around each."
)
@click.option("-l", "--files", is_flag=True, help="Print only the files.")
@click.option("-c", "--count", is_flag=True, help="Print how many lines match in each file.")
@click.option("--max-files", type=_COUNT, help="Stop after this many files with matches.")
@click.option("--max-bytes", type=_COUNT, help="Stop at this much output.")
@click.option(
    "--max-file-size", metavar="SIZE", default="64 MiB", show_default=True, help="Pass over larger files."
)
@search_options.looking_command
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
    try:
        max_size = parse_size("--max-file-size", max_file_size) or 1 << 61
    except ConfigError as error:
        raise click.UsageError(error.message) from error
    subject = search_options.open_subject(session, draft)
    check_named(session, subject, globs, options["at"])
    page: Page[Any] = subject.search(
        _as_typed(pattern),
        include=[from_root(session, each) for each in globs or ["."]],
        exclude=[from_root(session, each) for each in exclude],
        output="files" if files else "counts" if count else "matches",
        max_file_size=max_size,
        **options,
    )
    shown = search_options.shown(session)
    if files:
        return search_options.finish(session, page, page, map(shown, page))
    lines = (
        (f"{shown(each.path)}:{each.lines}" for each in page)
        if count
        else _lines(page, shown, options["context"])
    )
    return search_options.finish(session, page, map(dataclasses.asdict, page), lines)


def _as_typed(pattern: str) -> str:
    """In an ASCII locale, the bytes of other characters arrive escaped one by one."""
    return pattern.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")


def _lines(matches: Iterable[Match], shown: Callable[[str], str], context: int) -> Iterator[str]:
    """As grep prints them: each line once, and `--` between stretches that have context."""
    last: tuple[str, int] | None = None
    for path, group in itertools.groupby(matches, lambda match: match.path):
        name = shown(path)
        for (number, _), text in sorted(_by_place(group).items()):
            if context and last not in (None, (path, number), (path, number - 1)):
                yield "--"
            last = path, number
            yield name + text


def _by_place(matches: Iterable[Match]) -> dict[tuple[int, int], str]:
    """A line that is too long to print is shown in as many parts as its matches need."""
    around: dict[int, str] = {}
    found: dict[tuple[int, int], str] = {}
    shown_to = 0, 0
    for match in matches:
        own, number = match.line.split("\n"), match.line_number
        around.update(enumerate(match.before, number - len(match.before)))
        around.update(enumerate(match.after, number + len(own)))
        if match.clipped_at is None:
            for at, line in enumerate(own, number):
                found.setdefault((at, 0), f":{at}:{match.column if at == number else 1}:{line}")
        elif (number, match.column + len(match.text)) > shown_to:
            shown_to = number, match.clipped_at + len(own[0])
            found[number, match.column] = f":{number}:{match.column}:\u2026{own[0]}\u2026"
    matched = {number for number, _ in found}
    return found | {
        (number, 0): f"-{number}-{line}" for number, line in around.items() if number not in matched
    }
