import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivenorm.bsm import Batch, Categorical
from drivenorm.formats.files import sorting
from support.drives import rows

ROWS = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(0, 40).map(lambda n: n * 500.0)), min_size=1
)


@pytest.mark.parametrize("by_vehicle", [True, False])
@given(st.lists(ROWS, min_size=1, max_size=4))
def test_rows_come_back_whole_and_in_stable_order(by_vehicle, chunks):
    given_rows, batches = [], []
    for chunk in chunks:
        senders, times = zip(*chunk, strict=True)
        places = len(given_rows) + np.arange(len(chunk))
        ids = Categorical.of(list(map(str, places)))
        batches.append(Batch(rows(times, speed=places).values, Categorical.of(senders), ids))
        given_rows += zip(senders, times, places, ids.names, strict=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "_BATCH_ROWS", 4)
        patch.setattr(sorting, "_IN_MEMORY", 200)
        with sorting.SortedRows(by_vehicle=by_vehicle) as rows_in_order:
            rows_in_order.extend(batches)
            columns = [
                (b.sender.tolist(), b.t, b.column("speed"), b.id.tolist()) for b in rows_in_order
            ]
    order = [row[0] for row in given_rows]
    expected = sorted(given_rows, key=lambda row: (by_vehicle * order.index(row[0]), row[1]))
    assert [row for batch in columns for row in zip(*batch, strict=True)] == expected


def test_columns_that_only_some_batches_have_come_back_in_their_rows():
    plain, sized = rows([1.0, 3.0, 25.0]), rows([2.0, 24.0], width=2.0)
    sized = Batch(sized.values, sized.sender, driver=Categorical.repeat("ann", 2))
    with sorting.SortedRows(by_vehicle=False) as rows_in_order:
        rows_in_order.extend([plain, sized, plain])
        (found,) = rows_in_order
    expected = Batch.concat([plain, sized, plain])
    expected = expected[np.argsort(expected.t, kind="stable")]
    np.testing.assert_array_equal(found.values, expected.values)
    assert found.driver.tolist() == expected.driver.tolist()
