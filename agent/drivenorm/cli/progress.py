"""What commands tell the user on standard error while they work, and afterwards."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from drivenorm.formats.files.source import Source
    from drivenorm.scanning.output import Summary

_LOG_EVERY_S = 10.0
_MOST_NAMED = 10
_MOSTLY = 0.9  # a few seconds at each start and gap are never judged

tell = functools.partial(print, file=sys.stderr)


@contextlib.contextmanager
def progress(task: str, prints: bool = False) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share done. Shows a bar, or in a log a line per 10 s."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        # A bar would garble results that are printed to the same terminal.
        hidden = prints and sys.stdout.isatty()
        with Progress(
            console=Console(stderr=True), transient=True, redirect_stdout=False, disable=hidden
        ) as bar:
            line = bar.add_task(task, total=1)
            yield lambda share: bar.update(line, completed=share)
        return

    due = time.monotonic() + _LOG_EVERY_S

    def log(share: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_EVERY_S
            tell(f"{task}: {share:.0%}")

    yield log


def tell_faults(source: "Source") -> None:
    faults = source.faults
    if source.passed_over:
        tell(
            f"Passed over {counted(len(source.passed_over), 'file')}:",
            *source.passed_over[:_MOST_NAMED],
            sep="\n  ",
        )
    if faults.skipped:
        tell(f"Skipped {counted(faults.skipped, 'message')} of other types than the BSM.")
    if faults.counts:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in faults.counts.most_common())
        tell(f"Faults in the input: {counts}. The first:", *faults.examples, sep="\n  ")


def tell_summary(summary: "Summary", needs_history: bool) -> None:
    counts = summary.counts
    seconds, judged = counts["seconds"], counts["judged"]
    conflicts = f"; {counted(counts['conflicts'], 'conflict')}" * bool(counts["conflicts"])
    tell(
        f"{counted(len(summary.judged_s), 'vehicle')}, {counted(seconds, 'second')}: "
        f"{judged:,} judged, "
        f"{seconds - judged:,} not judged, {counts['abnormal']:,} abnormal; "
        f"{counted(counts['flags'], 'flag')}{conflicts}"
    )
    if counts["windows"]:
        tell(f"The model finds {counts['dangerous']:,} of {counts['windows']:,} windows dangerous.")
    if unjudged := [name for name, own in summary.judged_s.items() if not own]:
        tell(f"Not judged at all, so not known to be normal: {_some(map(repr, unjudged))}.")
    if faulty := (+summary.fault_s).most_common():
        durations = _some(f"{name!r} for {count:,} s" for name, count in faulty)
        tell(f"Sensor faults: {durations}. --seconds FILE shows when.")
    for problem, vehicles in sorted(summary.problems.items()):
        tell(f"{problem.cause} in {_some(map(repr, sorted(vehicles)))}: {problem.advice}")
    explained = set().union(*summary.problems.values())
    if unexplained := [
        name
        for name, own in summary.judged_s.items()
        if own < _MOSTLY * (own + summary.unjudged_s[name]) and name not in explained
    ]:
        advice = (
            "--preset paper needs limits from earlier days. Scan those too, or give their --state."
            if needs_history
            else "Judging takes a moment to begin after each gap. Give longer unbroken stretches."
        )
        tell(f"Under {_MOSTLY:.0%} judged in {_some(map(repr, unexplained))}: {advice}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _some(texts: Iterable[str]) -> str:
    texts = list(texts)
    more = f" and {len(texts) - _MOST_NAMED:,} more" * (len(texts) > _MOST_NAMED)
    return ", ".join(texts[:_MOST_NAMED]) + more
