"""The tools that list, glob and search."""

import functools
from collections.abc import Callable
from typing import Any

from treehold import Info, Kind, Match, MatchCount, Page, Reason
from treehold.tools._call import Call
from treehold.tools._definitions import Json
from treehold.tools._results import ToolResult, gaps, most, name

_DEFAULT_LIMIT, _MAX_LIMIT = 1000, 10_000
_MAX_CONTEXT = 100

_Shown = tuple[Any, str]
"""One item as data, and as text."""


def list_(call: Call, arguments: Json) -> ToolResult:
    method, path = (
        call.files.tree if arguments.get("recursive") else call.files.list,
        call.path(arguments.get("path", ".")),
    )
    fetch = functools.partial(method, path, at=arguments.get("at"), cursor=arguments.get("cursor"))
    page = fetch(max_entries=_MAX_LIMIT)
    call.touch(path)
    return _paged(call, "entries", page, lambda count: fetch(max_entries=count), _entry)


def glob(call: Call, arguments: Json) -> ToolResult:
    options = _options(call, arguments)
    pattern = call.glob(options.pop("pattern"), options["root"])

    def fetch(count: int) -> Page[str]:
        options["limit"] = count
        return call.files.glob(pattern, **options)

    return _paged(call, "paths", fetch(options["limit"]), fetch, lambda path, _: (path, name(path)))


def search(call: Call, arguments: Json) -> ToolResult:
    options = _options(call, arguments)
    options["context"] = min(arguments.get("context", 0), _MAX_CONTEXT)
    options["include"] = options.get("include") or None

    def fetch(count: int) -> Page[Any]:
        options["limit"] = count
        return call.files.search(**options, max_bytes=call.budget)

    return _paged(call, options.get("output", "matches"), fetch(options["limit"]), fetch, _found)


def _options(call: Call, arguments: Json) -> Json:
    options = {key: value for key, value in arguments.items() if key not in ("path", "max_bytes")}
    limit = min(max(arguments.get("limit", _DEFAULT_LIMIT), 1), _MAX_LIMIT)
    root = call.path(arguments.get("path", "."))
    for key in options.keys() & {"include", "exclude"}:
        options[key] = [call.glob(each, root) for each in options[key]]
    return options | {"root": root, "limit": limit}


def _paged(
    call: Call,
    key: str,
    page: Page[Any],
    fetch: Callable[[int], Page[Any]],
    show: Callable[[Any, int | None], _Shown],
) -> ToolResult:
    """Only the library can make a cursor, so a page that is too long is asked for again, shorter."""

    def build(page: Page[Any], count: int, width: int | None = None) -> ToolResult:
        shown = [show(item, width) for item in page.items[:count]]
        incomplete = tuple(
            each for each in page.incomplete if each.reason is not Reason.NOT_REACHED or not page.truncated
        )
        data, notes = gaps(Page((), skipped=page.skipped, incomplete=incomplete), call.budget)
        if page.truncated:
            data |= {"truncated": True, "next_cursor": page.next_cursor}
            notes.append(f"[Cut after {count}. Repeat the call with cursor={page.next_cursor}]")
        lines = [text for _, text in shown] or ["[Nothing found.]"]
        return ToolResult({key: [item for item, _ in shown]} | data, "\n".join(lines + notes))

    while not call.fits(build(page, len(page))) and len(page) > 1:
        cut = Page(page.items, page.next_cursor or "." * 60, True, page.skipped, page.incomplete)
        count = most(len(page) - 1, lambda count, cut=cut: call.fits(build(cut, count)))  # type: ignore[misc]
        page = fetch(max(count, 1))
    if call.fits(result := build(page, len(page))):
        return result
    return build(page, len(page), call.fitting(1000, lambda width: build(page, len(page), width)))


def _entry(info: Info, _: int | None) -> _Shown:
    ending = {Kind.DIRECTORY: "/", Kind.SYMLINK: " (link)", Kind.SPECIAL: " (special)"}.get(
        info.kind, f" ({info.size})"
    )
    size = {"size": info.size} if info.kind is Kind.FILE else {}
    return {"path": info.path, "kind": info.kind} | size, name(info.path) + ending


def _found(item: Match | MatchCount | str, width: int | None) -> _Shown:
    """With a `width`, a match has no context, and only so much of its line."""
    if isinstance(item, str):
        return item, name(item)
    if isinstance(item, MatchCount):
        return {
            "path": item.path,
            "matches": item.matches,
            "lines": item.lines,
        }, f"{name(item.path)}: {item.matches}"
    path, number, line, before, after = name(item.path), item.line_number, item.line, item.before, item.after
    if width is not None:
        start = max(item.column - (item.clipped_at or 1) - width // 4, 0)
        line, before, after = line[start : start + width], (), ()
    data: Json = {"path": item.path, "line_number": number, "column": item.column, "line": line}
    data |= {key: lines for key, lines in (("before", before), ("after", after)) if lines}
    data |= {"clipped": True} if item.clipped_at or width is not None else {}
    lines = [
        *(f"{path}-{at}-{text}" for at, text in enumerate(before, number - len(before))),
        f"{path}:{number}:{item.column}:{line}" + " [clipped]" * ("clipped" in data),
        *(f"{path}-{at}-{text}" for at, text in enumerate(after, number + item.line.count("\n") + 1)),
    ]
    return data, "\n".join(lines)
