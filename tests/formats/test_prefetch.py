import contextlib
import itertools
import threading

from drivenorm.formats.prefetch import prefetched


def test_leaving_stops_the_maker_in_the_middle_of_a_result_and_closes_its_input():
    busy, closed, most = threading.Event(), [], 10**8

    def inputs():
        try:
            for number in range(most):
                yield number
        finally:
            closed.append(number)

    def make(numbers):
        yield from itertools.islice(numbers, 1)
        busy.set()
        yield sum(numbers)

    threads = threading.active_count()
    with contextlib.suppress(KeyboardInterrupt), prefetched(make, inputs(), 3) as results:
        assert next(results) == 0
        busy.wait()
        raise KeyboardInterrupt
    assert closed[0] < most - 1
    assert threading.active_count() == threads
