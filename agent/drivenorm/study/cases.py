"""The units of a study, whole tracks or windows of them, with their features."""

import functools
from dataclasses import dataclass

import numpy as np
import polars as pl

from drivenorm.bsm import Motion
from drivenorm.engine.risk.features import FEATURES, MIN_FRAMES, FeatureName
from drivenorm.engine.risk.measures import RATE
from drivenorm.engine.risk.windows import ON_TIME_S, WindowCutter
from drivenorm.errors import UserError
from drivenorm.kernels.structs import Floats, Indices
from drivenorm.study.frames import resample
from drivenorm.study.tracks import Tracks


@dataclass
class Cases:
    tracks: Tracks
    window_frames: int | None  # none for whole tracks
    min_frames: int  # of a whole track

    @functools.cached_property
    def frames(self) -> pl.DataFrame:
        return resample(self.tracks.rows)

    @functools.cached_property
    def table(self) -> pl.DataFrame:
        """Each case's `track`, `vehicle`, `class` and `start`."""
        found = self._windows[0] if self.window_frames else self._whole_tracks
        return found.select("track", "start").hstack(
            self.tracks.vehicles[found["track"]].drop("wanted")
        )

    @functools.cached_property
    def spans(self) -> Indices:
        """Each case's first frame and the one after its last, as rows of `frames`."""
        if not self.window_frames:
            return self._whole_tracks["first", "end"].to_numpy(order="c")
        frame = self.frames["frame"].to_numpy()
        origin, stride = frame.min(), int(np.ptp(frame)) + self.window_frames + 2
        keys = self.frames["track"].to_numpy().astype(np.int64) * stride + frame - origin
        starts = np.ceil((self.table["start"].to_numpy() - ON_TIME_S) * RATE).astype(np.int64)
        firsts = self.table["track"].to_numpy().astype(np.int64) * stride + starts - origin
        return np.searchsorted(keys, np.column_stack([firsts, firsts + self.window_frames]))

    def groups(self, indices: Indices) -> Indices | None:
        """One vehicle's windows are alike, so they must not be split between folds."""
        tracks = self.table["track"].to_numpy().astype(np.int64)[indices]
        return tracks if self.window_frames else None

    def features(self, name: FeatureName) -> Floats:
        of = FEATURES[name].of
        if self.window_frames:
            return of(self._windows[1])
        if (np.diff(self.spans) < MIN_FRAMES).any():
            raise UserError(f"features need tracks of {MIN_FRAMES} frames: raise --min-frames")
        derived = pl.when("begins").then(0).otherwise(pl.col("speed").diff() * RATE)
        ax = pl.col("ax").fill_nan(None).fill_null(derived) if "ax" in self.frames else derived
        series = self.frames.select("speed", ax=ax).to_numpy().T[np.newaxis]
        return np.concatenate([of(series[:, :, first:end]) for first, end in self.spans])

    @functools.cached_property
    def _whole_tracks(self) -> pl.DataFrame:
        runs = self.frames["track"].rle().struct.rename_fields(["frames", "track"]).struct.unnest()
        end = pl.col("frames").cast(pl.Int64).cum_sum()
        runs = runs.with_columns(first=end - pl.col("frames"), end=end)
        runs = runs.filter(self.tracks.vehicles["wanted"].gather(runs["track"]))
        kept = runs.filter(pl.col("frames") >= self.min_frames)
        if kept.is_empty():
            raise UserError(
                f"no track has {self.min_frames} frames at 10 Hz, and the longest has "
                f"{runs['frames'].max() or 0!s}: lower --min-frames"
            )
        if short := runs.height - kept.height:
            self.tracks.remarks.append(
                f"Left out {short:,} tracks of under {self.min_frames} frames (--min-frames)."
            )
        return kept.with_columns(start=(self.frames["frame"].gather(kept["first"]) / RATE).round(1))

    @functools.cached_property
    def _windows(self) -> tuple[pl.DataFrame, Floats]:
        """Cut from the raw rows by the daemon's own code, so that training matches live use."""
        assert self.window_frames
        rows, motion = self.tracks.rows, Motion.zeros(self.tracks.rows.height)
        for name in ("t", "speed", "ax"):
            motion[name] = rows[name].to_numpy() if name in rows else np.nan
        cutter = WindowCutter(self.window_frames, self.tracks.vehicles.height)
        track = rows["track"].to_numpy()
        slots = np.where(self.tracks.vehicles["wanted"].to_numpy()[track], track, -1)
        if not (parts := list(cutter.cut(slots, motion))):
            raise UserError(
                f"no vehicle drives for a whole window of {self.window_frames / RATE:g} s"
            )
        windows, series = map(np.concatenate, zip(*parts, strict=True))
        starts = [round(start, 3) for start in windows["start"].tolist()]
        return pl.DataFrame({"track": windows["slot"].copy(), "start": starts}), series
