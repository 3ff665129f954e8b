import pytest
from faults.calls import Calls
from faults.sweep import Sweep


@pytest.fixture
def sweep_of(tmp_path, monkeypatch, request):
    """Makes the `Sweep` of a scenario. The number of trials goes into the `--junitxml` report."""
    calls, sweeps = Calls().install(monkeypatch), []

    def make(scenario, *, tree_disk=tmp_path, store_disk=tmp_path, as_large=False):
        if as_large:
            calls.count_every_batch_as_large(monkeypatch)
        sweeps.append(Sweep(scenario, calls, tree_disk, store_disk))
        return sweeps[-1]

    yield make
    request.node.user_properties.append(("trials", sum(sweep.trials for sweep in sweeps)))
