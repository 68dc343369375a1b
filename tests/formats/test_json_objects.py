import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivenorm.formats.faults import Faults
from drivenorm.formats.files import json_objects
from drivenorm.formats.files.source import Source
from drivenorm.formats.wire.decoded import MAX_PAYLOAD

RECORDS = [{"n": n, "text": 'a"}{\\', "path": [{"x": 1}, {"x": {}}]} for n in range(4)]
FLAT = [json.dumps(record).encode() for record in RECORDS]
PRETTY = [json.dumps(record, indent=2).encode() for record in RECORDS]
LAYOUTS = {
    "lines": b"\n".join(FLAT),
    "windows": b"\xef\xbb\xbf" + b"\r\n\r\n".join(FLAT) + b"\r\n",
    "concatenated": b"".join(FLAT),
    "pretty": b"\n".join(PRETTY),
    "array": json.dumps(RECORDS).encode(),
    "pretty array": json.dumps(RECORDS, indent=4).encode(),
    "unindented array": json.dumps(RECORDS, indent=0).encode(),
}


def split(text, size=1 << 20):
    faults = Faults()
    blocks = (text[at : at + size] for at in range(0, len(text), size))
    batches = json_objects.split(blocks, faults, "log")
    found = [pair for batch in batches for pair in zip(*batch, strict=True)]
    return [line for line, _ in found], [record for _, record in found], faults


@pytest.mark.parametrize("layout", LAYOUTS)
@given(size=st.integers(1, 400))
def test_every_layout_gives_the_records_in_blocks_of_any_size(layout, size):
    _, records, faults = split(LAYOUTS[layout], size)
    assert list(map(json.loads, records)) == RECORDS
    assert not faults.counts


def test_a_record_is_numbered_by_its_first_line():
    assert split(b'\n{\n"a": 1\n}\r\n\r\n{}{}')[0] == [2, 6, 6]


@pytest.mark.parametrize("texts", [FLAT, PRETTY], ids=["lines", "pretty"])
def test_a_record_cut_anywhere_costs_only_itself(texts):
    for length in range(1, len(texts[1])):
        _, records, faults = split(b"\n".join([texts[0], texts[1][:length], *texts[2:]]))
        assert records == [texts[0], *texts[2:]]
        assert faults.examples == [f"log:{len(texts[0].splitlines()) + 1}: malformed"]


@pytest.mark.parametrize("separator", [b"\n", b",", b""])
@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b'{"n": "' + b"x" * 3 * MAX_PAYLOAD + b'"}', "oversized"),
        (b'{"n":' * 1000 + b"1" + b"}" * 1000, "too_deep"),
        (b'{"n": "cu', "malformed"),
        (b"junk", "malformed"),
    ],
    ids=["oversized", "deep", "cut", "junk"],
)
def test_the_records_after_a_bad_one_are_read(bad, reason, separator):
    _, records, faults = split(separator.join([FLAT[0], bad, *FLAT[1:]]), 1000)
    assert records == FLAT
    assert faults.counts == {reason: 1}


def test_a_cut_last_record_is_counted():
    assert split(FLAT[0] + b"\n" + FLAT[1][:-1])[2].examples == ["log:2: malformed"]


def test_an_endless_file_is_streamed():
    batches = json_objects.split(itertools.repeat(b"{}\n" * 10_000), Faults(), "log")
    lines = [line for batch, _ in itertools.islice(batches, 4) for line in batch]
    assert lines == list(range(1, 20_001))


PIECES = st.sampled_from([*FLAT, *PRETTY, b"{", b"}", b"[", b'"', b"\\", b"\n", b":", b'{"n":'])


@given(st.lists(PIECES | st.binary(max_size=5), max_size=40).map(b"".join), st.integers(1, 300))
def test_junk_is_read_alike_wherever_the_blocks_end(junk, size):
    assert split(junk, size) == split(junk)


@pytest.mark.parametrize("cut", [1, 5, 20, 24])
def test_a_file_that_starts_within_a_record_is_read_from_the_next(tmp_path, cut):
    path = tmp_path / "log"
    path.write_text("".join(f'{{"sender": "bus", "t": {t}}}\n' for t in (1, 2, 3))[cut:])
    source = Source([path])
    assert [t for batch in source.batches() for t in batch.t] == [2, 3]
    assert source.faults.counts == {"malformed": 1}
