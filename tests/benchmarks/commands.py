import gzip

import numpy as np
import polars as pl

from benchmarks.detection import DATA
from benchmarks.timing import cost
from drivenorm.formats.tables.writer import to_frame
from drivenorm.formats.wire.messages import ENCODERS
from drivenorm_sim.driving import interleave
from support.drives import commute
from support.mqtt import Mosquitto
from support.processes import COMMAND

ROWS = 1_200_000
SAMPLES = {  # files in ../shared/data, and how often each is repeated
    "ode/v6_bsmLogDuringEvent.json": 400,
    "uper/j2735.MessageFrame.128.bsms.xer": 200,
    "field/prefixed.hex": 40_000,
    "field/hub_envelope.jsonl": 20_000,
}


def inputs(folder, vehicles):
    """The same simulated traffic, mixed by time, in each format."""
    batch = interleave([commute(0, 600, f"v{number}")[:6000] for number in range(vehicles)])
    frame = to_frame(batch)
    frame.write_csv(folder / "table.csv")
    frame.write_csv(folder / "spreadsheet.csv", separator=";", decimal_comma=True)
    spelled = pl.from_epoch((pl.col("t") * 1000).round().cast(pl.Int64), "ms")
    frame.with_columns(spelled).write_csv(folder / "iso-times.csv")
    frame.write_parquet(folder / "table.parquet")
    frame.write_ndjson(folder / "native.jsonl")
    (folder / "table.csv.gz").write_bytes(gzip.compress((folder / "table.csv").read_bytes(), 1))
    frames = ENCODERS["uper"](batch[np.argsort(batch.sender.codes, kind="stable")])
    (folder / "frames.uper").write_bytes(b"".join(frames))
    (folder / "frames.hex").write_text("".join(f"{each.hex()}\n" for each in frames))
    return sorted(path for path in folder.iterdir() if path.is_file())


def run(folder):
    """other commands and formats as whole processes, on 6,000 and 1.2 million simulated BSMs"""
    yield "--help", f"{cost([*COMMAND, '--help']).seconds:.2f} s"
    (small := folder / "small").mkdir(), (large := folder / "large").mkdir()
    pairs = list(zip(inputs(small, 1), inputs(large, ROWS // 6000), strict=True))
    broker = Mosquitto(folder / "broker").start()

    def both(command, paths, *options):
        few, many = (cost([*COMMAND, command, path, *options], repeat=2) for path in paths)
        return f"{few.seconds:.1f} s; {many.seconds:.1f} s, {many.megabytes:.0f} MB"

    try:
        for paths in pairs:
            yield f"scan {paths[0].name}", both("scan", paths)
        tables = small / "table.csv", large / "table.csv"
        yield "convert table.csv", both("convert", tables)
        yield "replay table.csv", both("replay", tables, "--broker", broker.url, "--speed", "inf")
    finally:
        broker.stop()
    for sample, copies in SAMPLES.items() if DATA.is_dir() else ():
        (repeated := folder / "repeated").write_bytes((DATA / sample).read_bytes() * copies)
        seconds = cost([*COMMAND, "scan", repeated], repeat=1).seconds
        yield f"scan {repeated.stat().st_size / 1e6:.0f} MB of {sample}", f"{seconds:.1f} s"
