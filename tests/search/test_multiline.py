"""A search by line: what it refuses, and that taking many lines at once changes no answer."""

import itertools
import random
from types import SimpleNamespace

import pytest
import regex

from treehold import MatchCount
from treehold._errors import InvalidArgumentError
from treehold._search import match

from support.trees import make


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"foo\nbar|zzz", r"foo\Rbar", r"zzz|foo\Rbar", r"(?:q|(o\n)+?)b", r"\n|z", "o\nb|z"),
        *(r"o\x0ab|z", r"o[\n]b|z", r"o(?=\n)", r"(?x) o \n b", r"o\n{1,2}?b", r"o\n(?:b)", r"o\n\p{Ll}"),
    ],
)
def test_an_alternative_that_needs_a_line_feed_needs_multiline(ws, root, pattern):
    make(root, {"a": b"foo\nbar\n"})
    with pytest.raises(InvalidArgumentError, match="multiline=True"):
        ws.search(pattern, regex=True)
    assert ws.search(pattern, regex=True, multiline=True)[0].line_number == 1


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"f[^\n]", r"\s|f", r"foo\n?", r"f(a\n|b)*", r"f(?!\n)", r"(?<!\R)f", r"f|\\n", r"[f\n]"),
        *("(?x)f # \\n\n o\n", r"f(?#\n)", r"f\R{0,2}", r"[[:digit:]\nf]"),
    ],
)
def test_a_pattern_that_can_do_without_a_line_feed_is_allowed(ws, root, pattern):
    make(root, {"a": b"foo\nbar\n"})
    assert [each.line for each in ws.search(pattern, regex=True)] == ["foo"]


@pytest.mark.parametrize("pattern, count", [("[a-z]+", 1), (r"[a-z]+\s*", 1), (r"^\d+\s*$", 20_000)])
def test_the_cost_of_many_lines_is_not_held_against_a_pattern(ws, root, monkeypatch, pattern, count):
    make(root, {"a": b"".join(b"%d\n" % n for n in range(20_000)) + b"end\n"})
    # By this clock each call takes 10 us, and all of them twice the allowance.
    monkeypatch.setattr(match, "time", SimpleNamespace(perf_counter=itertools.count(0, 1e-5).__next__))
    monkeypatch.setattr(match, "time_limit_for", lambda text: 0.1)
    monkeypatch.setattr(match, "SECONDS_PER_FILE", 0.1)
    assert list(ws.search(pattern, regex=True, output="counts")) == [MatchCount("a", count, count)]


def test_blocks_of_lines_give_what_single_lines_do(monkeypatch):
    monkeypatch.setattr(match, "_BLOCK_SIZE", 12)
    monkeypatch.setattr(match, "_DENSE_SPACING", 5)
    rng = random.Random(1)
    pieces = r"a b+ . \w* \s \S \W \d [^a] [^\s] [^\n] [\0-a] [^\W] ^ $ \b \B \A \Z (?!a) (?<!\s) (?=\D)"
    pieces += r" (?s:.) (?-m:^) (?<=a) (a|$) \P{L} [[:space:]] a? |"
    for _ in range(1500):
        pattern = "".join(rng.choices(pieces.split(), k=rng.randint(1, 3)))
        text, expected, at = "".join(rng.choices("aab1 \n\n", k=40)), [], 0
        for line in text.splitlines():
            spans = [(at + m.start(), at + m.end()) for m in regex.finditer(pattern, line, regex.M)]
            expected += [span for span in spans if span[0] != span[1]] or spans[:1]
            at += len(line) + 1
        matcher = match.Matcher(pattern, is_regex=True, ignore_case=False, multiline=False)
        assert list(matcher.spans(text)) == expected, (pattern, text)
