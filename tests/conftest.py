import collections
import math
import os
import sys
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from treehold import Workspace

from support.effort import IS_THOROUGH, PLAIN_SHARE

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

_USER_SETTINGS = ("TREEHOLD_STEP", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "NO_COLOR", "SUDO_UID")


def pytest_collection_modifyitems(items):
    """In a plain run, skip the slow tests, those that drive a browser, and most seeds and sampled cases."""
    if IS_THOROUGH:
        return
    slow = [item for item in items if item.get_closest_marker("slow") or "browser" in item.fixturenames]
    for item in slow + _later_seeds(items) + _cases_outside_sample(items):
        item.add_marker(pytest.mark.skip(reason="only with TREEHOLD_THOROUGH=1"))


def _cases_outside_sample(items):
    cases = collections.defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled"):
            cases[item.function].append(item)
    stride = round(1 / PLAIN_SHARE)
    return [item for own in cases.values() for number, item in enumerate(own) if number % stride]


def _later_seeds(items):
    cases = collections.defaultdict(list)
    for item in items:
        if hasattr(item, "callspec") and "seed" in item.callspec.params:
            cases[item.function].append((item.callspec.params["seed"], item))
    later = []
    for pairs in cases.values():
        seeds = list(dict.fromkeys(seed for seed, _ in pairs))
        first_seeds = seeds[: math.ceil(len(seeds) * PLAIN_SHARE)]
        later += [item for seed, item in pairs if seed not in first_seeds]
    return later


@pytest.fixture(autouse=True, scope="session")
def _isolated_session(tmp_path_factory):
    """Keep out the user's settings, and any repository or store above the temporary directories."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("GIT_", "JJ_")) or name in _USER_SETTINGS:
                patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("TREEHOLD_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("GIT_ATTR_NOSYSTEM", "1")
        patch.setenv("GIT_CEILING_DIRECTORIES", os.pathsep.join([str(base), tempfile.gettempdir()]))
        yield


@pytest.fixture(autouse=True)
def _scratch_home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TREEHOLD_HOME", str(tmp_path / "data"))
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def ws(root):
    with Workspace.open(root) as workspace:
        yield workspace


@pytest.fixture
def steady_mounts(monkeypatch):
    """Keep this process's feeds from hearing of mounts, for a test that expects no walk.

    A mount anywhere on the machine causes one, and other tests make mounts at the same time.
    """
    if sys.platform == "linux":
        monkeypatch.setattr("treehold._posix.feeds.inotify_queue.MOUNT_TABLE", os.devnull)
