"""`workspace_list`, `workspace_glob` and `workspace_search`."""

from collections.abc import Callable, Sequence
from typing import Any

from treehold import Info, Kind, Match, MatchCount, Page, Reason
from treehold.tools._call import Call
from treehold.tools._definitions import Json
from treehold.tools._empty_results import (
    Explanation,
    explain_glob,
    explain_search,
    files_searched,
    narrow_include_hints,
    shallow_exclude_hints,
)
from treehold.tools._fitting import describe_gaps, largest_fitting, printable
from treehold.tools._results import ToolResult

_DEFAULT_LIMIT = 1000
_MAX_LIMIT = 10_000
_MAX_CONTEXT_LINES = 100
_MAX_CLIPPED_WIDTH = 1000
_PLACEHOLDER_CURSOR = "." * 60
"""Takes up about the room of a real cursor, while the length of a shorter page is being estimated."""
_KIND_SUFFIXES = {Kind.DIRECTORY: "/", Kind.SYMLINK: " (link)", Kind.SPECIAL: " (special)"}

_Show = Callable[[Any, int | None], tuple[Any, str]]
"""Returns one item as data and as text. The second argument is the width to clip a matching line to."""


def list_directory(call: Call, arguments: Json) -> ToolResult:
    """Run `workspace_list`."""
    list_entries = call.files.tree if arguments.get("recursive") else call.files.list
    path = call.path(arguments.get("path", "."))

    def fetch(count: int) -> Page[Info]:
        return list_entries(path, at=arguments.get("at"), cursor=arguments.get("cursor"), max_entries=count)

    page = fetch(_MAX_LIMIT)
    call.touch(path)
    return _page_result(call, "entries", page, fetch, _show_entry)


def glob(call: Call, arguments: Json) -> ToolResult:
    """Run `workspace_glob`."""
    options = _query_options(call, arguments)
    pattern = call.glob(options.pop("pattern"), options["root"])

    def fetch(count: int) -> Page[str]:
        return call.files.glob(pattern, limit=count, **options)

    page = fetch(_limit(arguments))
    if page or "cursor" in options:
        hints = list(shallow_exclude_hints(options, page))
        return _page_result(call, "paths", page, fetch, _show_search_item, hints)
    return _empty_result(call, "paths", page, explain_glob(call, options | {"pattern": pattern}, page))


def search(call: Call, arguments: Json) -> ToolResult:
    """Run `workspace_search`."""
    options = _query_options(call, arguments)
    options["context"] = min(arguments.get("context", 0), _MAX_CONTEXT_LINES)
    options["include"] = options.get("include") or None

    def fetch(count: int) -> Page[Any]:
        return call.files.search(limit=count, max_bytes=call.budget, **options)

    key = options.get("output", "matches")
    page = fetch(_limit(arguments))
    if page or "cursor" in options:
        paths = dict.fromkeys(item if isinstance(item, str) else item.path for item in page)
        hints = list(shallow_exclude_hints(options, paths))
        if "cursor" not in options:
            hints += narrow_include_hints(call, options)
        return _page_result(call, key, page, fetch, _show_search_item, hints)
    return _empty_result(call, key, page, explain_search(call, options, page))


def _empty_result(call: Call, key: str, page: Page[Any], explanation: Explanation) -> ToolResult:
    """Return the result of a glob or a search that found nothing, with as many of its hints as fit."""
    gap_fields, gap_lines = describe_gaps(page.skipped, page.incomplete, call.budget, call.memory.binaries)
    call.memory.note_skipped(page.skipped)

    def build(hint_count: int) -> ToolResult:
        hint_fields, hint_lines = call.remarks(hints=explanation.hints[:hint_count])
        data = {key: [], "files_searched": explanation.files_searched} | hint_fields | gap_fields
        heading = f"[Nothing found.] [{files_searched(explanation.files_searched)}.]"
        return ToolResult(data, "\n".join([heading, *hint_lines, *gap_lines]))

    return build(max(largest_fitting(len(explanation.hints), lambda count: call.fits(build(count))), 0))


def _limit(arguments: Json) -> int:
    limit: int = arguments.get("limit", _DEFAULT_LIMIT)
    return min(max(limit, 1), _MAX_LIMIT)


def _query_options(call: Call, arguments: Json) -> Json:
    """Return the library's keyword arguments for a glob or a search, apart from the limits."""
    options = {key: value for key, value in arguments.items() if key not in ("path", "limit", "max_bytes")}
    options["root"] = call.path(arguments.get("path", "."))
    for key in ("include", "exclude"):
        if key in options:
            options[key] = [call.glob(pattern, options["root"]) for pattern in options[key]]
    return options


def _page_result(
    call: Call,
    key: str,
    page: Page[Any],
    fetch: Callable[[int], Page[Any]],
    show: _Show,
    hints: Sequence[str] = (),
) -> ToolResult:
    """Return as much of a page as fits, with its items under `key`.

    Only the library can make a cursor, so a page that is too long is fetched again with fewer items.
    """
    hint_fields, hint_lines = call.remarks(hints=hints)

    def build(page: Page[Any], count: int, width: int | None = None) -> ToolResult:
        shown = [show(item, width) for item in page.items[:count]]
        # What a truncated page has not reached is no gap, because the next page has it.
        incomplete = [
            gap for gap in page.incomplete if not (page.truncated and gap.reason is Reason.NOT_REACHED)
        ]
        data, notes = describe_gaps(page.skipped, incomplete, call.budget, call.memory.binaries)
        data |= hint_fields
        notes += hint_lines
        if page.truncated:
            data |= {"truncated": True, "next_cursor": page.next_cursor}
            notes.append(f"[Cut after {count}. Repeat the call with cursor={page.next_cursor}]")
        lines = [text for _, text in shown] or ["[Nothing found.]"]
        return ToolResult({key: [item for item, _ in shown]} | data, "\n".join(lines + notes))

    def shorter_length(page: Page[Any]) -> int:
        truncated = Page(
            page.items,
            next_cursor=page.next_cursor or _PLACEHOLDER_CURSOR,
            truncated=True,
            skipped=page.skipped,
            incomplete=page.incomplete,
        )
        return largest_fitting(len(page) - 1, lambda count: call.fits(build(truncated, count)))

    result = build(page, len(page))
    while len(page) > 1 and not call.fits(result):
        page = fetch(max(shorter_length(page), 1))
        result = build(page, len(page))
    if not call.fits(result):
        # A single item is too long, so clip its line.
        width = call.count_that_fits(_MAX_CLIPPED_WIDTH, lambda width: build(page, len(page), width))
        result = build(page, len(page), width)
    call.memory.note_skipped(page.skipped)
    return result


def _show_entry(info: Info, _width: int | None) -> tuple[Json, str]:
    entry: Json = {"path": info.path, "kind": info.kind}
    if info.kind is Kind.FILE:
        entry["size"] = info.size
    return entry, printable(info.path) + _KIND_SUFFIXES.get(info.kind, f" ({info.size})")


def _show_search_item(item: Match | MatchCount | str, width: int | None) -> tuple[Json | str, str]:
    if isinstance(item, str):
        return item, printable(item)
    if isinstance(item, MatchCount):
        entry = {"path": item.path, "matches": item.matches, "lines": item.lines}
        return entry, f"{printable(item.path)}: {item.matches}"
    return _show_match(item, width)


def _show_match(match: Match, width: int | None) -> tuple[Json, str]:
    """Return a match as data, and as text in grep's form. With a `width`, it is clipped and has no context."""
    line = match.line
    before = match.before
    after = match.after
    if width is not None:
        # A quarter of the width goes to what precedes the match.
        start = max(match.column - (match.clipped_at or 1) - width // 4, 0)
        line = line[start : start + width]
        before = after = ()

    path = printable(match.path)
    entry: Json = {"path": match.path, "line_number": match.line_number, "column": match.column, "line": line}
    text = f"{path}:{match.line_number}:{match.column}:{line}"
    if before:
        entry["before"] = before
    if after:
        entry["after"] = after
    if match.clipped_at or width is not None:
        entry["clipped"] = True
        text += " [clipped]"

    first_before = match.line_number - len(before)
    first_after = match.line_number + match.line.count("\n") + 1
    lines = [
        *(f"{path}-{number}-{context}" for number, context in enumerate(before, first_before)),
        text,
        *(f"{path}-{number}-{context}" for number, context in enumerate(after, first_after)),
    ]
    return entry, "\n".join(lines)
