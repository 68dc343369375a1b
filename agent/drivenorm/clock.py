"""Whether a time can be believed, on a box that has no clock of its own."""

import ctypes
import time

DAY_S = 86_400
EARLIEST = 946_684_800  # 2000-01-01: no BSM is older, so such a time counts from a boot
_TIME_ERROR = 5
_TIMEX_BYTES = 512  # more than struct timex has anywhere; all zeros asks and sets nothing


def is_synchronised() -> bool:
    """Whether NTP or GPS keeps this box's clock, as far as the kernel knows."""
    ask = getattr(ctypes.CDLL(None), "ntp_adjtime", None)
    unkept = ask is not None and ask(ctypes.create_string_buffer(_TIMEX_BYTES)) == _TIME_ERROR
    return time.time() >= EARLIEST and not unkept
