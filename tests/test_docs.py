"""The manual's examples run, its links resolve, and its reference pages are complete and current."""

import functools
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

import treehold
from treehold._cli.main import _treehold
from treehold.tools import Toolbox, _errors

from support.processes import TREEHOLD, cli

REPOSITORY = Path(__file__).resolve().parent.parent
DOCS = REPOSITORY / "docs"
API_REFERENCE = DOCS / "reference/api.md"
PAGES = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d| *\d+[sm] ago")


def code_blocks(page, language):
    return [code for name, code in CODE_BLOCK.findall(page.read_text()) if name == language]


def examples(language):
    return [
        pytest.param(code, id=f"{page.relative_to(REPOSITORY)}-{number}")
        for page in PAGES
        if page != API_REFERENCE
        for number, code in enumerate(code_blocks(page, language))
    ]


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def links(page):
    """Yield the file and the anchor of each link or image that points into the repository."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in target:
            name, _, anchor = target.partition("#")
            yield (page.parent / name).resolve() if name else page, anchor


@functools.cache
def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def quoted_words(page):
    return set(re.findall(r"`(\w+)`", page.read_text()))


def test_the_first_example_of_the_readme(tmp_path):
    script = code_blocks(REPOSITORY / "README.md", "sh")[0].replace("scripts/treehold", shlex.join(TREEHOLD))
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=REPOSITORY, env=environment, capture_output=True, check=True
    )
    assert done.stdout.endswith(b"every byte is back\n")
    assert b"deleted  design/glossary.md" in done.stderr


def test_the_tutorial_shows_what_its_commands_print(tmp_path):
    transcript = "".join(code_blocks(DOCS / "tutorial.md", "console"))
    # -C keeps the commands in the tutorial's directory, even if that lies inside a repository.
    script = [f'treehold() {{ {shlex.join(TREEHOLD)} -C . "$@"; }}']
    for line in transcript.splitlines():
        if line.startswith("$ "):
            script += [f"printf '%s\\n' {shlex.quote(line)}", line.removeprefix("$ ")]
    done = subprocess.run(
        ["sh", "-ec", "\n".join(script)],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )

    def comparable(text):
        return [TIMESTAMP.sub("TIME", line).rstrip() for line in text.splitlines()]

    assert comparable(done.stdout) == comparable(transcript)
    assert done.returncode == 0


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples(root, code):
    subprocess.run([sys.executable, "-c", code], cwd=root, check=True)


@pytest.mark.parametrize("code", examples("toml"))
def test_configuration_examples(root, code):
    (root / "treehold.toml").write_text(code)
    cli(root, "checkpoint")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_and_images_lead_somewhere(page):
    broken = [
        (file, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    listed = {file for file, _ in links(index)}
    assert set(DOCS.rglob("*.md")) - listed == {index}


def test_the_api_reference_is_current():
    pytest.importorskip("griffe", reason="griffe, of the dev extra, is needed to generate the API reference")
    command = [sys.executable, REPOSITORY / "scripts/api_reference.py", "--print"]
    generated = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    is_current = generated == API_REFERENCE.read_bytes()  # Named, so that pytest does not diff the pages.
    assert is_current, "Run scripts/api_reference.py, and commit docs/reference/api.md."


def test_the_api_reference_shows_no_private_name():
    assert not re.findall(r"\b_[A-Za-z]\w*", API_REFERENCE.read_text())


def commands(group=_treehold, prefix=""):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def test_every_command_and_option_is_in_the_reference():
    sections = (DOCS / "reference/cli.md").read_text().split("\n## ")
    common = next(section for section in sections if section.startswith("Common options"))
    missing = []
    for name, command in commands():
        about = "".join(section for section in sections if re.search(rf"^\| `{name}\b", section, re.M))
        assert about, name
        documented = set(re.findall(r"--?\w[\w-]*", about + common))
        for option in command.params:
            is_shown = isinstance(option, click.Option) and not option.hidden
            if is_shown and documented.isdisjoint(option.opts + option.secondary_opts):
                missing.append((name, option.opts))
    assert not missing


@pytest.mark.parametrize("name", ["", "draft", "remote"])
def test_the_help_cuts_no_summary_short(name):
    group = _treehold.get_command(None, name) or _treehold
    context = click.Context(group, terminal_width=78, **_treehold.context_settings)
    listed = group.get_help(context).partition("Commands:")[2]
    assert listed
    assert "..." not in listed


def test_the_help_explains_every_option():
    for name, command in commands():
        for option in command.params:
            assert not isinstance(option, click.Option) or option.help or option.hidden, (name, option.opts)


def test_every_tool_is_in_the_reference(ws):
    tools = {each["name"].removeprefix("workspace_") for each in Toolbox(ws).definitions()}
    assert not tools - quoted_words(DOCS / "reference/tools.md")


def test_every_error_code_is_in_the_reference():
    documented = quoted_words(DOCS / "reference/errors.md") | quoted_words(DOCS / "reference/tools.md")
    assert not {*_errors._FIXED_MESSAGES, *_errors._CODES_WITH_SAFE_MESSAGES} - documented


def test_every_error_class_is_in_the_reference():
    exported = [getattr(treehold, name) for name in treehold.__all__]
    errors = {each.__name__ for each in exported if isinstance(each, type) and issubclass(each, Exception)}
    assert not errors - quoted_words(DOCS / "reference/errors.md")
