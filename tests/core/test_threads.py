import threading

import pytest

from iclbounds.core.threads import for_each_slice


@pytest.mark.parametrize("workers", [1, 2, 3, 50])
@pytest.mark.parametrize("total", [0, 1, 7, 100])
def test_each_item_is_worked_on_once(total, workers):
    done = []
    for_each_slice(lambda part: done.extend(range(total)[part]), total, 3, workers)
    assert sorted(done) == list(range(total))


@pytest.mark.parametrize("error", [IndexError, KeyboardInterrupt])
@pytest.mark.parametrize("fails_in_caller", [True, False])
def test_an_error_on_any_thread_is_raised(error, fails_in_caller):
    caller, has_failed = threading.current_thread(), threading.Event()

    def work(_part):
        if (threading.current_thread() is caller) == fails_in_caller:
            has_failed.set()
            raise error
        has_failed.wait(60)

    with pytest.raises(error):
        for_each_slice(work, 100, 1, 2)
