"""Fuzzes the J2735 decoder and readers, as plain Python, where a stray index raises.

pip install atheris
NUMBA_DISABLE_JIT=1 python tests/formats/fuzz_j2735.py -max_total_time=60 [folder of samples]

The file readers are far slower to fuzz than single payloads: FUZZ_FILES=1 turns to them.
"""

import os
import sys

import atheris

with atheris.instrument_imports(include=["drivenorm.formats"]):
    from drivenorm.formats.faults import Faults
    from drivenorm.formats.files import frame_stream, hex_lines, pcap, recordings, routed
    from drivenorm.formats.wire import messages


def check_payload(data: bytes) -> None:
    faults = Faults()
    decoded = messages.decode([data], faults, str)
    assert len(decoded) + faults.skipped + faults.counts.total() >= 1


def check_file(data: bytes) -> None:
    chosen = recordings.reader_for(data)
    others = frame_stream.read_frames, frame_stream.read_log, hex_lines.read, pcap.read, routed.read
    for read in [chosen] if chosen else others:
        for decoded in read(iter([data]), Faults(), "fuzz"):
            assert (decoded.places <= len(data)).all()


if __name__ == "__main__":
    atheris.Setup(sys.argv, check_file if os.environ.get("FUZZ_FILES") else check_payload)
    atheris.Fuzz()
