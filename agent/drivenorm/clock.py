"""The box's clock, which may have no battery behind it."""

import ctypes
import time

DAY_S = 86_400
EARLIEST = 946_684_800  # 2000-01-01: no BSM is older, so such a time counts from a boot
_TIME_ERROR = 5
_TIMEX_BYTES = 512  # more than struct timex has anywhere; all zeros asks and sets nothing


class Clock:
    """The daemon's only source of time, so that a test can give it another."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        """Steady seconds. They start at Unix time, so a stored one can be compared after a boot."""
        return time.monotonic() + self._offset

    def wall(self) -> float:
        """Unix time as the box has it now. It may jump."""
        return time.time()

    def is_synchronised(self) -> bool:
        """Whether NTP or GPS keeps the wall clock right, as far as the kernel knows."""
        ask = getattr(ctypes.CDLL(None), "ntp_adjtime", None)
        is_adrift = ask and ask(ctypes.create_string_buffer(_TIMEX_BYTES)) == _TIME_ERROR
        return self.wall() >= EARLIEST and not is_adrift


def duration(seconds: float) -> str:
    """In round words, such as "3 h"."""
    for size, unit in ((DAY_S, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
