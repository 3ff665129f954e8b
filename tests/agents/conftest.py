import pytest

from treehold import store_for

from support.agents import end_watchers


@pytest.fixture(autouse=True)
def _end_the_watchers(request, tmp_path, _scratch_home):
    yield
    # A sandbox ends its own processes, whose ids mean nothing outside it.
    if "sandbox" not in request.fixturenames:
        end_watchers(store_for(tmp_path).parent)
