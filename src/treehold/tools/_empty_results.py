"""Why a search, a glob or a replacement found nothing.

A model takes an empty answer for proof of absence. So the question is asked again in the ways that it may have
been meant, and the first way that finds something is named. The model's own rules hold for these trials too.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from treehold import Kind, Page, Reason, TreeholdError
from treehold._paths.glob import GlobSelection
from treehold._paths.names import ROOT, is_within, parts, relocate
from treehold._paths.wildcards import escape
from treehold.tools._call import Call
from treehold.tools._definitions import Json
from treehold.tools._fitting import printable

_MAX_IGNORED_ENTRIES = 20_000
"""How many entries a trial among ignored files examines. Directories such as `node_modules` can be huge."""
_MAX_IGNORED_PATHS = 200
_SCOPE_OPTIONS = ("root", "exclude", "ignored", "at")
_REGEX_SIGNS = re.compile(r"\||\\[\w.()\[\]{}]|\.[*+]|^\^|\$$|\[\w-\w|\(\?")
_POSIX_CLASS = re.compile(r"\[:\^?\w+:\]")
_GREP_OPERATORS = re.compile(r"\\([|+?])")
_GLOB_SIGNS = re.compile(r"[*?\[{]")
_EXTENSION = re.compile(r"\.?(\w+)")
_COMMA_OUTSIDE_BRACES = re.compile(r",\s*(?![^{]*\})")


class Explanation(NamedTuple):
    """What an empty result says about itself."""

    files_searched: int
    hints: list[str]


class _Trial(NamedTuple):
    """Another way to ask a question."""

    changes: Json
    """The options that differ."""
    hint: str


def explain_search(call: Call, query: Json, page: Page[Any]) -> Explanation:
    """Explain an empty search. `query` is the library's options for it."""
    query = query | {"context": 0, "output": "files"}
    count = _count_files(call, query, query.get("include"), page)
    trials = [*_glob_trials(query, "include"), *_pattern_trials(query), *_multiline_trials(query)]
    trials += _ignored_trials(query, page, "Pass ignored=true.")
    return Explanation(count, _search_hints(call, query, count, trials))


def explain_replacement(call: Call, query: Json) -> list[str]:
    """Explain why `replace_across` matched nothing. `query` is the options that it shares with a search."""
    query = {"root": ROOT, "output": "files"} | query
    try:
        page = call.files.search(limit=1, **query)
        count = _count_files(call, query, query.get("include"), page)
    except TreeholdError:
        return []
    if page:  # Another edit of the batch has made the difference.
        return []
    trials = [*_glob_trials(query, "include"), *_pattern_trials(query)]
    trials += _ignored_trials(query, page, "Give the ignored file or directory as path.")
    return [f"{files_searched(count)}.", *_search_hints(call, query, count, trials)]


def explain_glob(call: Call, query: Json, page: Page[Any]) -> Explanation:
    """Explain an empty glob. `query` is the library's options for it."""
    count = _count_files(call, query, None, page)
    trials = [*_glob_trials(query, "pattern"), *_name_trials(query["pattern"])]
    trials += _ignored_trials(query, page, "Pass ignored=true.")
    for trial in trials:
        found = _first_result(call, query | trial.changes, is_search=False)
        if found is not None:
            return Explanation(count, [f"{trial.hint} That finds {printable(found)}."])
    return Explanation(count, [])


def files_searched(count: int) -> str:
    """Return how many files were searched, in words."""
    return "1 file was searched" if count == 1 else f"{count} files were searched"


def shallow_exclude_hints(query: Json, paths: Iterable[str]) -> Iterator[str]:
    """Yield a hint if a result holds a path that `exclude` would have left out in ripgrep or `.gitignore`."""
    shallow = [pattern for pattern in query.get("exclude", ()) if _is_shallow(pattern)]
    if not shallow:
        return
    root = query.get("root", ROOT)
    globs = GlobSelection(pattern.rstrip("/") for pattern in shallow)
    for path in paths:
        names = parts(relocate(path, root, ROOT)) if is_within(path, root) else []
        if any(globs.matches(globs.state_of([name])) for name in names[1:]):
            deep = [f"**/{pattern}" if pattern in shallow else pattern for pattern in query["exclude"]]
            yield (
                f"exclude did not leave out {printable(path)}, because a glob without **/ matches only at the top. "
                f"For any depth, write {_spelled('exclude', deep)}."
            )
            return


def narrow_include_hints(call: Call, query: Json) -> Iterator[str]:
    """Yield a hint if a query that found something has an `include` that ripgrep would read otherwise.

    A few matches look like a whole answer, so a model has even less reason to doubt them than an empty one.
    """
    include = query.get("include") or []
    query = {"root": ROOT} | query | {"context": 0, "output": "files"}
    if any(pattern.startswith("!") for pattern in include):
        yield next(_glob_trials(query, "include")).hint
        return
    shallow = [pattern for pattern in include if _is_shallow(pattern)]
    if not shallow:
        return
    elsewhere = {"include": _deepened(shallow), "exclude": [*query.get("exclude", ()), *include]}
    found = _first_result(call, query | elsewhere, is_search=True)
    if found is not None:
        yield (
            f"include left out a match in {printable(found)}, because a glob without **/ matches only at the top. "
            f"For any depth, write {_spelled('include', _deepened(include))}."
        )


def _search_hints(call: Call, query: Json, count: int, trials: list[_Trial]) -> list[str]:
    hints = []
    if count == 0 and query.get("include"):
        hints.append("include selected no file.")
    for trial in trials:
        found = _first_result(call, query | trial.changes, is_search=True)
        if found is not None:
            return [*hints, f"{trial.hint} That finds {printable(found)}."]

    # No one change finds the text. Several things may be wrong at once, or it may really not be there.
    if count == 0:
        for trial in _glob_trials(query, "include"):
            scope = query | trial.changes
            options = {key: scope[key] for key in _SCOPE_OPTIONS if key in scope}
            options |= {"pattern": _file_globs(scope.get("include")), "kind": Kind.FILE}
            if _first_result(call, options, is_search=False) is not None:
                hints.append(trial.hint)
                break
    if not query.get("regex") and _REGEX_SIGNS.search(query["pattern"]):
        hints.append("The search was for literal text. If the pattern is a regex, pass regex=true.")
    if query.get("regex") and _POSIX_CLASS.search(query["pattern"]):
        hints.append(
            "Unlike in ripgrep, a POSIX class reaches beyond ASCII. For ASCII only, write a range such as [ -~]."
        )
    return hints


def _first_result(call: Call, options: Json, *, is_search: bool) -> str | None:
    """Return the first path that a trial finds. A trial that is not a valid question finds nothing."""
    try:
        page = call.files.search(limit=1, **options) if is_search else call.files.glob(limit=1, **options)
    except TreeholdError:
        return None
    return str(page[0]) if page else None


def _count_files(call: Call, query: Json, include: list[str] | None, page: Page[Any]) -> int:
    """Return how many files a query covers, apart from those that it passed over."""
    options = {key: query[key] for key in _SCOPE_OPTIONS if key in query}
    files = call.files.glob(_file_globs(include), kind=Kind.FILE, **options)
    passed_over = {gap.path for gap in (*page.skipped, *page.incomplete)}
    return sum(path not in passed_over for path in files)


def _file_globs(include: list[str] | None) -> list[str]:
    """Return the globs for the files that an `include` selects. One for a directory selects all in it."""
    return [pattern + "**" if pattern.endswith("/") else pattern for pattern in include or ["**"]]


# The other ways to ask


def _pattern_trials(query: Json) -> Iterator[_Trial]:
    pattern = query["pattern"]
    as_ripgrep = _GREP_OPERATORS.sub(r"\1", pattern)
    if not query.get("regex"):
        if _REGEX_SIGNS.search(pattern) or _GLOB_SIGNS.search(pattern):
            yield _Trial({"regex": True}, "The search was for literal text. Pass regex=true.")
    elif re.search(r"[^\w\s]", pattern):
        yield _Trial({"regex": False}, "The pattern was read as a regex. Pass regex=false.")
    if as_ripgrep != pattern:
        yield _Trial(
            {"regex": True, "pattern": as_ripgrep},
            r"In ripgrep's syntax, \|, \+ and \? are literal. Leave out the backslash, and pass regex=true.",
        )
    if not query.get("ignore_case") and pattern.lower() != pattern.upper():
        yield _Trial({"ignore_case": True}, "There is a match in another case. Pass ignore_case=true.")


def _multiline_trials(query: Json) -> Iterator[_Trial]:
    may_cross_lines = any(sign in query["pattern"] for sign in ("\n", r"\n", r"\s", "(?s"))
    if query.get("regex") and may_cross_lines and not query.get("multiline"):
        yield _Trial({"multiline": True}, "Each line was searched alone. Pass multiline=true.")


def _ignored_trials(query: Json, page: Page[Any], advice: str) -> Iterator[_Trial]:
    ignored = [gap.path for gap in (*page.skipped, *page.incomplete) if gap.reason is Reason.IGNORED]
    if not ignored or query.get("ignored"):
        return
    changes: Json = {"ignored": True, "max_entries": _MAX_IGNORED_ENTRIES}
    root = query["root"]
    beneath = [relocate(path, root, ROOT) for path in ignored if path != root and is_within(path, root)]
    is_search_of_all = "output" in query and not query.get("include")
    if is_search_of_all and beneath:  # The other files have been searched already.
        changes["include"] = [escape(path) + "{,/**}" for path in beneath[:_MAX_IGNORED_PATHS]]
    yield _Trial(changes, f"The only matches are in ignored files. {advice}")


def _name_trials(pattern: str) -> Iterator[_Trial]:
    """Yield the trials for a glob that may be a regex, be in the wrong case, or be only a part of a name."""
    deep = f"**/{pattern}" if _is_shallow(pattern) else pattern
    from_regex = pattern.strip("^$").replace(".*", "*").replace("\\.", ".")
    if from_regex != pattern:
        glob = "**/*" + from_regex.lstrip("*")
        yield _Trial(
            {"pattern": glob}, f"The pattern is a glob, not a regex. Write {_spelled('pattern', glob)}."
        )
    if "[" not in pattern and "\\" not in pattern:
        any_case = re.sub("[A-Za-z]", lambda letter: f"[{letter[0].lower()}{letter[0].upper()}]", deep)
        yield _Trial({"pattern": any_case}, "There is a match in another case. Use the case of the name.")
    if _is_shallow(pattern) and not _GLOB_SIGNS.search(pattern):
        glob = f"**/*{pattern}*"
        yield _Trial({"pattern": glob}, f"A glob matches whole names. Write {_spelled('pattern', glob)}.")


def _glob_trials(query: Json, key: str) -> Iterator[_Trial]:
    """Yield the trials for globs that are written as for ripgrep or `.gitignore`. `key` holds those that select."""
    given = query.get(key) or []
    patterns = [given] if isinstance(given, str) else given
    exclude = query.get("exclude", [])
    split = [part for pattern in patterns for part in _COMMA_OUTSIDE_BRACES.split(pattern) if part]
    negated = [pattern[1:] for pattern in split if pattern.startswith("!")]
    positive = [pattern for pattern in split if not pattern.startswith("!")]
    if negated:
        changes = {key: _deepened(positive) or ["**"], "exclude": exclude + _deepened(negated)}
        yield _glob_trial("A glob cannot begin with !.", changes)
    elif positive:
        prefix = query["root"] + "/"
        cause = "Each glob is an item of its own." if split != patterns else "A glob matches the whole path."
        readings = [
            (cause, _deepened(positive)),
            ("A glob starts at path.", [pattern.removeprefix(prefix) for pattern in positive]),
            ("A glob starts at the top.", [f"**/{pattern.removeprefix('**/')}" for pattern in positive]),
        ]
        if key == "include":
            directories = [f"{pattern.rstrip('/')}/**" for pattern in _deepened(positive)]
            readings.append(("A directory's name does not select the files in it.", directories))
        extensions = [match[1] for match in map(_EXTENSION.fullmatch, positive) if match]
        if len(extensions) == len(positive):
            readings.append(("A glob is not a file type.", [f"**/*.{name}" for name in extensions]))
        tried = [patterns]
        for cause, globs in readings:
            if globs not in tried:
                tried.append(globs)
                yield _glob_trial(cause, {key: globs})

    kept = [pattern[1:] for pattern in exclude if pattern.startswith("!")]
    if kept:
        yield _glob_trial(
            "! does not bring back what exclude leaves out.", {key: _deepened(kept), "exclude": []}
        )
    if exclude:
        yield _Trial({"exclude": []}, "exclude left out every match. Try without it.")


def _glob_trial(cause: str, changes: Json) -> _Trial:
    spellings = []
    for key, globs in changes.items():
        if key == "pattern":  # The tool takes only one.
            spellings.append(_spelled(key, globs[0] if len(globs) == 1 else "{" + ",".join(globs) + "}"))
        else:
            spellings.append(_spelled(key, globs))
    return _Trial(changes, f"{cause} Write {' and '.join(spellings)}.")


def _is_shallow(pattern: str) -> bool:
    """Return whether a glob matches only at the top here, though at any depth in ripgrep and `.gitignore`."""
    return "/" not in pattern.rstrip("/") and pattern.rstrip("/") != "**"


def _deepened(patterns: list[str]) -> list[str]:
    return [f"**/{pattern}" if _is_shallow(pattern) else pattern for pattern in patterns]


def _spelled(name: str, value: object) -> str:
    return f"{name}={json.dumps(value, ensure_ascii=False)}"
