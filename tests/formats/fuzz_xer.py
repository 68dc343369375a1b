"""Fuzzes the XER and JER readers with a seeded mutator.

python tests/formats/fuzz_xer.py SECONDS SAMPLE...
"""

import random
import re
import sys
import time
from pathlib import Path

from drivenorm.formats.faults import Faults
from drivenorm.formats.files import recordings, xer_records
from drivenorm.formats.wire import messages

TOKEN = re.compile(rb'<[^<>]*>|"[^"]*"|[\w.-]+|\s+|.', re.DOTALL)
ODD = b"nan inf 1e999 -1 0 null true [] {} &e; &#0; <a/> <![CDATA[ <!-- \xff \0 \r".split(b" ")


def mutated(tokens: list[bytes], rng: random.Random) -> bytes:
    tokens = tokens.copy()
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(tokens) + 1)
        end = at + rng.choice([0, 1, 1, 1, 3, 50])
        choices = [], [rng.choice([*ODD, b"9" * 400])], tokens[at:end] * 2, [rng.randbytes(2)]
        tokens[at:end] = rng.choice([*choices, tokens[rng.randrange(at + 1) :][:3]])
    return b"".join(tokens)


def read_file(data: bytes, chunk: int) -> tuple[int, int, int]:
    xer_records._CHUNK, faults = chunk, Faults()
    reader = recordings.reader_for(data) or xer_records.read
    batches = recordings.to_batches(reader(iter([data]), faults, "fuzz"), "host", faults, "fuzz")
    return sum(map(len, batches)), faults.skipped, faults.counts.total()


def check(data: bytes) -> None:
    decoded = messages.decode([data], faults := Faults(), str)
    assert len(decoded) + faults.skipped + faults.counts.total() == 1
    assert read_file(data * 2, 2**18) == read_file(data * 2, 1500)


if __name__ == "__main__":
    samples = [TOKEN.findall(Path(name).read_bytes()) for name in sys.argv[2:]]
    rng, runs, deadline = random.Random(0), 0, time.process_time() + float(sys.argv[1])
    while time.process_time() < deadline:
        data, runs = mutated(rng.choice(samples), rng), runs + 1
        try:
            check(data)
        except Exception as error:
            error.add_note(f"input: {data!r}")
            raise
    print(f"{runs:,} runs")
