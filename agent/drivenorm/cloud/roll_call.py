"""Finds the daemons that died while the broker was down, for which no will is ever sent."""

from collections import deque
from collections.abc import Iterable

_CALLS_S, _DEADLINE_S = (1.0, 15.0, 30.0), 50.0


class RollCall:
    """After each connect, a daemon that was online must show that it still is."""

    def __init__(self) -> None:
        self._unheard: set[str] = set()
        self._calls: deque[float] = deque()
        self._deadline = 0.0

    def start(self, daemons: Iterable[str], now: float) -> None:
        self._unheard, self._deadline = set(daemons), now + _DEADLINE_S
        self._calls = deque(now + after for after in _CALLS_S)

    def doubt(self, daemon: str) -> None:
        self._unheard.add(daemon)

    def excuse(self, daemon: str) -> None:
        self._unheard.discard(daemon)

    def to_call(self, now: float) -> list[str]:
        if not self._calls or now < self._calls[0]:
            return []
        self._calls.popleft()
        return list(self._unheard)

    def absent(self, now: float) -> list[str]:
        """Those that have had their time. Each is listed until it is excused."""
        return list(self._unheard) if now >= self._deadline and not self._calls else []
