import math

import pytest

from treehold import BatchEnd, TreeholdError
from treehold._watch.debounce import Debouncer


class Clock:
    now = 100.0

    def __call__(self):
        return self.now


def started(window):
    clock = Clock()
    debouncer = Debouncer(window, clock)
    assert (debouncer.due(), debouncer.remaining()) == (None, math.inf)
    debouncer.note_change()
    return debouncer, clock


def test_a_batch_is_due_after_a_whole_quiet_window():
    debouncer, clock = started(0.5)
    for _ in range(8):
        clock.now += 0.375
        assert debouncer.due() is None
        debouncer.note_change()
    assert debouncer.remaining() == 0.5
    clock.now += 0.5
    assert debouncer.due() == "quiet"
    debouncer.close()
    assert debouncer.due() is None


@pytest.mark.parametrize(("window", "cap"), [(1 / 32, 1), (0.5, 5), (60, 600), (1e9, 600), (math.inf, 600)])
def test_writes_that_never_stop_are_cut_at_the_cap(window, cap):
    debouncer, clock = started(window)
    while debouncer.due() is None:
        debouncer.note_change()
        clock.now += cap / 64
    assert (debouncer.due(), clock.now - 100) == ("cap", cap)


def test_ten_thousand_messages_end_a_batch():
    debouncer, _ = started(1)
    debouncer.note_change(9_998)
    assert debouncer.due() is None
    debouncer.note_change()
    assert debouncer.due() == "message_limit"


def test_zero_turns_it_off_but_a_save_is_still_held_up_to_the_cap():
    debouncer, clock = started(0)
    assert debouncer.due() == "disabled"
    debouncer.hold(0.25)
    assert debouncer.remaining() == 0.25
    debouncer.note_change()
    assert debouncer.due() == "disabled"
    debouncer.hold(5)
    clock.now += 1
    assert debouncer.due() == "cap"


@pytest.mark.parametrize("cause", [BatchEnd.INTERRUPTED, BatchEnd.DISCONNECTED])
def test_an_interrupt_ends_it_at_once(cause):
    debouncer, _ = started(60)
    assert (debouncer.end(cause), debouncer.is_open) == (cause, False)


@pytest.mark.parametrize("window", [-0.001, math.nan, True, "1", None])
def test_a_window_that_is_no_length_of_time_is_refused(window):
    with pytest.raises(TreeholdError, match="debounce"):
        Debouncer(window, Clock())
