"""Counts what a scan has found."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from drivenorm.events import AnyEvent, Flag, Risk, Trip


@dataclass
class Summary:
    counts: Counter[str] = field(default_factory=Counter)
    judged_s: dict[str, int] = field(default_factory=dict)  # by vehicle

    def add(self, events: Iterable[AnyEvent]) -> None:
        counts = self.counts
        for event in events:
            if isinstance(event, Flag):
                counts["flags"] += event.state == "raised"
            elif isinstance(event, Trip):
                counts.update(
                    seconds=event.seconds, judged=event.judged_s, abnormal=event.abnormal_s
                )
                self.judged_s[event.vehicle] = self.judged_s.get(event.vehicle, 0) + event.judged_s
            elif isinstance(event, Risk):
                counts.update(windows=1, dangerous=event.dangerous)
            else:
                counts["conflicts"] += event.state == "raised"

    def merge(self, other: "Summary") -> None:
        """`other` is of other vehicles."""
        self.counts += other.counts
        self.judged_s |= other.judged_s
