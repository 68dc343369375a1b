"""The published method in plain numpy and Python, sharing no code with the product."""

import math
from collections import defaultdict

import numpy as np


def kpi_samples(t, speed, ax, ay):
    """For rows in time order: each KPI's name, which rows have it, its values, and their bins."""
    step = np.diff(t, prepend=np.nan)
    step[step > 0.35] = np.nan
    measures = {"ax": ax, "ay": ay}
    measures |= {f"j{name[1]}": np.diff(a, prepend=np.nan) / step for name, a in measures.items()}
    for name, values in measures.items():
        for side, has in (("pos", values > 0), ("neg", values < 0)):
            yield f"{name}_{side}", has & ~np.isnan(speed), values, np.floor(speed / 0.44704)


def table(motion, first_day, last_day):
    """(n, mean, std) by (bin, kpi)."""
    day = motion[0] // 86_400
    cells = {}
    for kpi, has, values, bins in kpi_samples(*motion):
        chosen = has & (first_day <= day) & (day <= last_day)
        for bin_ in np.unique(bins[chosen]):
            sample = values[chosen & (bins == bin_)]
            spread = sample.std(ddof=1) if len(sample) > 1 else None
            cells[int(bin_), kpi] = (len(sample), sample.mean(), spread)
    return cells


def flags(motion, n_v=3, n_s=10, n_s_kpis=2, n_std=2.0, n_d=30):
    """(state, kind, t) of every flag event."""
    t, outliers = motion[0], []
    for day in np.unique(t // 86_400):
        cells = table(motion, day - n_d, day - 1)
        for kpi, has, values, bins in kpi_samples(*motion):
            for row in np.flatnonzero(has & (t // 86_400 == day)):
                n, mean, std = cells.get((bins[row], kpi), (0, 0, 0))
                if n >= 30 and abs(values[row]) > abs(mean) + n_std * std:
                    outliers.append((t[row], kpi))

    by_time, by_second = defaultdict(set), defaultdict(set)
    for moment, kpi in sorted(outliers):
        by_time[moment].add(kpi)
    events, kind, deadline = [], None, None
    for moment, kpis in by_time.items():
        second = math.floor(moment)
        by_second[second] |= kpis
        simultaneous = len(by_second[second]) >= n_v
        if simultaneous or all(len(by_second[second - back]) >= n_s_kpis for back in range(n_s)):
            if kind and moment >= deadline:
                events.append(("cleared", kind, deadline))
                kind = None
            if not kind:
                kind = "simultaneous" if simultaneous else "successive"
                events.append(("raised", kind, moment))
            deadline = second + 10
    return events + ([("cleared", kind, deadline)] if kind else [])


def spmd_motion(path, vehicle):
    """t, speed, ax and ay of one vehicle in a BsmP1 file."""
    rows = np.loadtxt(path, delimiter=",", usecols=(0, 3, 10, 12, 13))
    _, gentime, speed, ax, ay = rows[rows[:, 0] == vehicle].T
    return gentime / 1e6 + 1_072_915_200, speed, ax, np.where(ay > 20, np.nan, ay)


def acute_flags(t, ax, ay):
    """When acute flags are raised at the floors, for a clean 10 Hz drive above 8 m/s."""
    medians = np.median(np.lib.stride_tricks.sliding_window_view([ax, ay], 3, axis=1), axis=2)
    x, y = np.lib.stride_tricks.sliding_window_view(medians, 5, axis=1).mean(axis=2)
    jx, jy = (medians[:, 4:] - medians[:, 1:-3]) / 0.3
    ratios = [x / np.where(x < 0, 4.4, 6.5), y / 8, jx / np.where(jx < 0, 12, 22), jy / 10]
    hits = t[6:][np.linalg.norm(ratios, axis=0) > 1]
    return hits[np.diff(hits, prepend=-np.inf) >= 4].tolist()
