"""Counts bad input by reason, and remembers where the first few faults were."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

MAX_EXAMPLES = 5

Where = Callable[[int], str]
"""Names the place of a row for the user, such as its file and line."""


@dataclass
class Faults:
    counts: Counter[str] = field(default_factory=Counter)
    examples: list[str] = field(default_factory=list)
    skipped: int = 0  # valid messages of other types than the BSM

    def add(self, reason: str, where: str) -> None:
        self.add_all(reason, [0], lambda _: where)

    def add_all(self, reason: str, rows: Sequence[int], where: Where) -> None:
        if len(rows):
            self.counts[reason] += len(rows)
            named = rows[: MAX_EXAMPLES - len(self.examples)]
            self.examples += [f"{where(row)}: {reason}" for row in named]

    def merge(self, other: "Faults") -> None:
        self.counts += other.counts
        self.skipped += other.skipped
        self.examples = [*self.examples, *other.examples][:MAX_EXAMPLES]
