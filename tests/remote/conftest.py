import collections
import itertools
import os
import secrets
import shutil

import pytest

from treehold import Workspace
from treehold._remote.files import connection

from support.effort import IS_THOROUGH
from support.remotes import (
    BUCKET,
    KEPT_VARIABLES,
    Requests,
    client_environment,
    is_required,
    running_minio,
)


def pytest_collection_modifyitems(config, items):
    """Every case runs on a directory. On MinIO only every second case of a test does, unless TREEHOLD_THOROUGH=1."""
    counts = collections.Counter()
    left_out = []
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if not IS_THOROUGH and parameters.get("url") == "s3":
            counts[item.function] += 1
            if counts[item.function] % 2 == 0:
                left_out.append(item)
    items[:] = [item for item in items if item not in left_out]
    config.hook.pytest_deselected(items=left_out)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    program = shutil.which("minio")
    if program is None:
        (pytest.fail if is_required() else pytest.skip)("MinIO is not installed")
    with running_minio(program, tmp_path_factory.mktemp("minio")) as endpoint:
        yield endpoint


@pytest.fixture(autouse=True)
def _empty_environment(_scratch_home, monkeypatch):
    """Keep out the user's key, credentials and proxies."""
    for name in list(os.environ):
        if name not in KEPT_VARIABLES and not name.startswith("GIT_"):
            monkeypatch.delenv(name)


@pytest.fixture
def use_endpoint(_empty_environment, monkeypatch):
    def use(endpoint):
        for name, value in client_environment(endpoint).items():
            monkeypatch.setenv(name, value)

    return use


@pytest.fixture
def s3_url(minio, use_endpoint):
    use_endpoint(minio)
    return f"s3://{BUCKET}/{secrets.token_hex(8)}"


@pytest.fixture
def directory_url(tmp_path):
    return str(tmp_path.resolve() / "remote")


@pytest.fixture(params=["directory", "s3"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def requests(monkeypatch):
    watched = Requests()
    monkeypatch.setattr(connection, "open_backend", watched.open_backend)
    return watched


@pytest.fixture
def clone(tmp_path):
    """Clone into a new directory, or a given one. The workspace is closed when the test ends."""
    numbers = itertools.count()
    opened = []

    def make(url, directory=None, **arguments):
        opened.append(Workspace.clone(url, directory or tmp_path / f"clone-{next(numbers)}", **arguments))
        return opened[-1]

    yield make
    for workspace in opened:
        workspace.close()
