"""A regex means what it means to ripgrep, or is an error that says what to write."""

import json
import os
import random
import shutil
import subprocess

import pytest

from treehold import InvalidArgumentError, LimitError, Workspace

from support.trees import contents, make

SEEDS = int(os.environ.get("SEEDS", "2"))
TEXT = """\
foo food afoo <foo> foo_bar Foo FOO
aaa ab abab aab b a-b a&b a~b a]b a[b ^
Error: {e} {id} Error: disk full
é É αβγ Ж 12 ٣ x\ty
a.b a+b a{2} c++ #a $5 a b
"""
ITEMS = r"""
a b foo o é A 1 . \. \+ \{ \} \- \& \~ \# \w \W \d \D \s \S \pL \PL \p{Greek} \p{Lu} \p{sc=Greek} \p{sc!=Latin}
\x61 \x{e9} \u{3b1} \u00e9 \U{416} \t [ab] [^ab] [a-c] []a] [^]a] [a-] [-a] [\]a] [a^] [\x{61}-\x{63}] [\d\s]
[[:punct:]] [^[:space:]] [[:^digit:]] [:alpha:] [a[bf]] [^a[^b]]
[a-z&&[^aeiou]] [\w&&\d] [\w--a] [\pL--[a-z]] [a-c~~b-f] [^a-z&&a-f] [a-z--a-c--o] [a&b] [a|~] [[ab][^\w]]
""".split()  # noqa: SIM905
ASSERTIONS = r"^ $ \b \B \< \> \b{start} \b{end} \b{start-half} \b{end-half}".split()  # noqa: SIM905
REPEATS = "* + ? *? +? ?? {2} {1,} {1,2} {1,2}? ++ *+ ?+ {2}+ {1}{2}".split()  # noqa: SIM905
GROUPS = ["(", "(?:", "(?i:", "(?-i:", "(?U:", "(?s:", "(?x: ", "(?R:"]


def by_ripgrep(root, pattern):
    """Return the line and the text of each match that is not empty, or None if ripgrep refuses the pattern."""
    if shutil.which("rg") is None:
        pytest.skip("ripgrep is not installed")
    command = ["rg", "--no-config", "--json", "-e", pattern, "f"]
    done = subprocess.run(command, cwd=root, capture_output=True, check=False)
    if done.returncode == 2:
        return None
    events = [
        event["data"] for event in map(json.loads, done.stdout.splitlines()) if event["type"] == "match"
    ]
    matches = [
        (event["line_number"], each["match"].get("text")) for event in events for each in event["submatches"]
    ]
    return [match for match in matches if match[1]]


def by_treehold(ws, pattern):
    return [
        (match.line_number, match.text) for match in ws.search(pattern, regex=True, limit=None) if match.text
    ]


def random_pattern(rng, depth=2):
    """It cannot match nothing, because engines differ in what they try after an empty match."""
    pieces = [rng.choice(ITEMS) + rng.choice(["", "", "+", "+?", "{2}", "++", "{1, 2}"])]
    for _ in range(rng.randrange(3)):
        item = rng.choice(ITEMS)
        if depth and rng.random() < 0.3:
            alternatives = [random_pattern(rng, depth - 1) for _ in range(rng.randint(1, 2))]
            item = rng.choice(GROUPS) + "|".join(alternatives) + ")"
        extra = rng.choice([item, item + rng.choice(REPEATS), rng.choice([*ASSERTIONS, "(?i)", "(?U)"])])
        pieces.insert(rng.randint(0, len(pieces)), extra)
    return "".join(pieces)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated_patterns_find_what_ripgrep_finds(root, ws, seed):
    make(root, {"f": TEXT.encode()})
    rng = random.Random(seed)
    compared = 0
    for _ in range(150):
        pattern = random_pattern(rng)
        expected = by_ripgrep(root, pattern)
        try:
            found = by_treehold(ws, pattern)
        except InvalidArgumentError as error:
            assert "ripgrep" in str(error), pattern
            continue
        if expected is not None:
            assert found == expected, pattern
            compared += bool(found)
    assert compared > 50


@pytest.mark.parametrize(
    "pattern",
    [
        r"\<foo\>",
        r"\b{start}foo\b{end}",
        r"\Afoo",
        r"FOO\z",
        r"(?U)a+",
        r"(?R)^a+",
        r"a++a",
        r"(?<name>a)b",
        r"f(?i)OO|ERROR",
        "(?x) a \\  b # [ a comment\n",
    ],
)
def test_ripgreps_own_syntax_is_understood(root, ws, pattern):
    make(root, {"f": TEXT.encode()})
    expected = by_ripgrep(root, pattern)
    assert expected
    assert by_treehold(ws, pattern) == expected


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        (r"\</foo\>", "without a backslash"),
        (r'"x"\>', "without a backslash"),
        (r"(?-u)\w", "[0-9A-Za-z_]"),
        (r"[&&]", r"write \&"),
        (r"(?x)[a b]", r"\x20"),
        (r"foo(", "put a backslash"),
    ],
)
def test_an_error_names_the_dialect_and_says_what_to_write(pattern, advice):
    with Workspace() as ws, pytest.raises(InvalidArgumentError, match="ripgrep") as caught:
        ws.search(pattern, regex=True)
    assert advice in caught.value.hint


@pytest.mark.parametrize("pattern", ["[" * 5000, "[a" + "~~b" * 50 + "]"])
def test_a_class_that_is_too_intricate_is_refused(pattern):
    with Workspace() as ws, pytest.raises(LimitError):
        ws.search(pattern, regex=True)


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"(?<=a)b(?!c)", "abc ab", ["b"]),
        (r"(\w)\1", "abba", ["bb"]),
        (r"a\Kb", "ab", ["b"]),
        (r"(?:color){e<=1}", "colr", ["colr"]),
        (r"\((?:[^()]++|(?R))*\)", "(a(b))", ["(a(b))"]),
        (r"(?=a)a++a", "aaa", []),
        (r"[[]\w[]]", "[a]", ["[a]"]),
        (r"[^[]+", "ab[", ["ab"]),
        (r"[\w-.]+", "a-b.c", ["a-b.c"]),
        (r"(?x) a [ ] b", "a b", ["a b"]),
        (r"f() {", "f {", ["f {"]),
        (r"ba{,2}", "baaa", ["baa"]),
        (r"\N{EN DASH}", "\u2013", ["\u2013"]),
    ],
)
def test_what_ripgrep_refuses_keeps_its_meaning(pattern, text, expected):
    with Workspace() as ws:
        ws.write_text("f", text)
        assert [match.text for match in ws.search(pattern, regex=True)] == expected


def test_a_posix_class_agrees_on_ascii_and_also_matches_beyond_it(root, ws):
    make(root, {"f": "ab 1\né\n".encode()})
    assert by_treehold(ws, "[[:alpha:]]+") == [*by_ripgrep(root, "[[:alpha:]]+"), (2, "é")]


@pytest.mark.parametrize("braces", ["{e}", "{i}", "{s}", "{d}", "{id}", "{i,d}", "{d:02}", "{s:x}"])
def test_a_placeholder_in_braces_is_literal(root, ws, braces):
    make(root, {"f": f"Error: {braces}\nError: disk full\n".encode()})
    ws.replace_across(f"Error: {braces}", "gone", regex=True)
    assert contents(root) == {"f": b"gone\nError: disk full\n"}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("^", "-abc\n-\n-d\n"),
        ("$", "abc-\n-\nd-\n"),
        (".*", "-\n-\n-\n"),
        ("b*", "-a-c-\n-\n-d-\n"),
        ("^$", "abc\n-\nd\n"),
        (r"\z", "abc\n\nd\n-"),
        (r"\Z", "abc\n\nd\n-"),
    ],
)
def test_a_replacement_makes_no_empty_match_that_ripgrep_does_not(ws, pattern, expected):
    ws.write_text("f", "abc\n\nd\n")
    ws.replace_across(pattern, "-", regex=True)
    assert ws.read_text("f") == expected
