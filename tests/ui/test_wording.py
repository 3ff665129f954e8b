import pytest

from treehold._ui.wording import FILTERS


@pytest.mark.parametrize(
    ("count", "shown"), [(999, "999 B"), (999_499, "999 kB"), (999_500, "1 MB"), (999_999_999, "1.0 GB")]
)
def test_a_size_that_rounds_to_a_thousand_takes_the_next_unit(count, shown):
    assert FILTERS["size"](count) == shown
