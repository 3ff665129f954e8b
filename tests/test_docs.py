"""The examples in the manual run."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from treehold._cli.main import _treehold
from treehold.tools import Toolbox, _errors

from support.processes import TREEHOLD, cli

REPOSITORY = Path(__file__).parent.parent
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def examples(language):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S))
    ]


def test_the_first_example_of_the_readme(tmp_path):
    script = examples("sh")[0].values[0].replace("scripts/treehold", shlex.join(TREEHOLD))
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=REPOSITORY, env=environment, capture_output=True, check=True
    )
    assert done.stdout.endswith(b"every byte is back\n") and b"deleted  docs/cli.md" in done.stderr


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples(root, code):
    subprocess.run([sys.executable, "-c", code], cwd=root, check=True)


@pytest.mark.parametrize("code", examples("toml"))
def test_configuration_examples(root, code):
    (root / "treehold.toml").write_text(code)
    cli(root, "checkpoint")


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w./-]*\.md)#?([\w-]*)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / name).read_text(), re.M)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]


def commands(group=_treehold):
    for name in group.list_commands(None):
        yield name, (command := group.get_command(None, name))
        yield from commands(command) if isinstance(command, click.Group) else ()


def test_every_command_and_option_is_in_the_manual():
    texts, missing = [page.read_text() for page in PAGES], []
    common = (REPOSITORY / "docs/cli.md").read_text()
    for name, command in commands():
        about = " ".join(text for text in texts if re.search(rf"(`|treehold |draft ){name}\b", text))
        options = [
            each.opts + each.secondary_opts
            for each in command.params
            if isinstance(each, click.Option) and not each.hidden
        ]
        missing += [
            (name, each) for each in options if not any(spelled in about + common for spelled in each)
        ]
        assert about, name
    assert not missing


def test_every_tool_and_error_code_is_in_the_manual(ws):
    named = set(re.findall(r"`(\w+)`", (REPOSITORY / "docs/tools.md").read_text()))
    tools = {each["name"].removeprefix("workspace_") for each in Toolbox(ws).definitions()}
    assert named >= {*tools, *_errors._WORDS, *_errors._OWN_WORDS}
