"""Globs as the reference server reads them, which is as the minimatch package does."""

from collections.abc import Callable, Iterable

from wcmatch import glob

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.EXTGLOB | glob.BRACE | glob.FORCEUNIX

Matcher = Callable[[str], bool]


def any_of(patterns: Iterable[str]) -> Matcher:
    """Return a function that tells whether a relative path matches any of some globs."""
    matchers = [_matcher(pattern) for pattern in patterns]
    return lambda path: any(matches(path) for matches in matchers)


def _matcher(pattern: str) -> Matcher:
    if pattern.startswith("#"):  # It is a comment.
        return lambda _: False
    # Each leading ! negates the whole glob, even in front of a parenthesis.
    positive = pattern.lstrip("!")
    is_negated = (len(pattern) - len(positive)) % 2 == 1
    compiled = glob.compile(positive, flags=_FLAGS)
    return lambda path: compiled.match(path) != is_negated
