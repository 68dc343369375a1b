import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from drivenorm.bsm import Categorical
from drivenorm.engine.conflict.distinct import distinct

CODES = st.integers(0, 3) | st.integers(0, 2**31 - 1)


@given(st.lists(st.tuples(CODES, CODES)))
def test_each_row_points_to_the_first_like_it(rows):
    senders, ids = (Categorical(codes, []) for codes in np.array(rows).reshape(-1, 2).T)
    firsts, places = distinct(senders, ids)
    assert [rows[first] for first in firsts] == list(dict.fromkeys(rows))
    assert firsts[places].tolist() == [rows.index(row) for row in rows]
