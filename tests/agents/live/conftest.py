"""Fixtures for the tests that run real agents.

TREEHOLD_TEST_AGENTS names the directory that `scripts/install-agents` has filled. Without it, or without the means to
make a sandbox, these tests are skipped. With TREEHOLD_REQUIRE_AGENTS=1 they fail instead.
"""

import os
from pathlib import Path

import pytest

from .drivers import DRIVERS
from .sandbox import Sandbox, missing_requirement


@pytest.fixture(scope="session")
def agents_directory():
    directory = os.environ.get("TREEHOLD_TEST_AGENTS")
    if not directory:
        problem = "TREEHOLD_TEST_AGENTS is not set to a directory that scripts/install-agents has filled"
    elif not Path(directory, "installed").exists():
        problem = f"scripts/install-agents has not filled {directory}"
    else:
        problem = missing_requirement()
    if problem is None:
        return Path(directory)
    if os.environ.get("TREEHOLD_REQUIRE_AGENTS") == "1":
        pytest.fail(f"The real agents are required, but {problem}.")
    pytest.skip(problem)


@pytest.fixture
def sandbox(tmp_path, agents_directory):
    with Sandbox(tmp_path, agents_directory) as running:
        yield running


@pytest.fixture
def agent(request, sandbox):
    """The driver of the agent that is named by `pytest.mark.parametrize("agent", names, indirect=True)`."""
    return DRIVERS[request.param](sandbox)
