import signal
import threading
import time

import pytest

from sparsemc.execution.cache import Cache
from sparsemc.execution.threads import run_task, share_out


def on(threads, work):
    return run_task(lambda cache: work(), Cache(), threads)


def test_idle_threads_help_with_the_last_items_inner_work():
    """The barrier opens only when three threads are in one item."""
    barrier = threading.Barrier(3, timeout=20)
    assert on(3, lambda: share_out(lambda _: sorted(share_out(lambda _: barrier.wait(), range(3))), [0])) == [
        [0, 1, 2]
    ]


def test_results_keep_their_order_and_no_more_threads_work_than_were_given():
    working, counts = set(), []

    def leaf(number):
        working.add(number)
        counts.append(len(working))
        time.sleep(0.001)
        working.remove(number)
        return number

    found = on(4, lambda: share_out(lambda k: share_out(leaf, range(10 * k, 10 * k + k)), range(10)))
    assert found == [list(range(10 * k, 10 * k + k)) for k in range(10)]
    assert 1 < max(counts) <= 4


def test_an_interrupt_waits_for_the_work_in_hand():
    finished = []

    def work(_):
        if threading.current_thread() is threading.main_thread():
            return time.sleep(0.05)
        time.sleep(0.15)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.15)
        return finished.append(True)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        on(2, lambda: share_out(work, range(2)))
    signal.signal(signal.SIGINT, before)
    assert finished


def test_the_earliest_error_is_raised_and_the_rest_is_not_begun():
    begun = []

    def work(number):
        begun.append(number)
        time.sleep(0.05 * (number == 0))
        raise ValueError(number)

    with pytest.raises(ValueError, match=r"^0$"):
        on(3, lambda: share_out(work, range(100)))
    assert len(begun) <= 3
