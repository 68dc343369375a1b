"""Simulated highway tracks in NGSIM's columns and units, as a drone would measure them."""

import numpy as np
import polars as pl

from drivenorm.formats.units import FOOT_M
from drivenorm.kernels.structs import Floats, Records
from drivenorm_sim.carriageway import OBSERVED, Vehicle, drive
from drivenorm_sim.driving import STEP_S

LANE_FT = 12.0
ORIGIN_MS = 1_600_000_000_000
DIRECTIONS = (2, 4)
TRUCK_SHARE = 0.09
SHORTEST_TRUCK_M = 9.0
VEHICLES_PER_DEMAND_CYCLE = 600
NOISE_M = 0.06


def simulate_highway(vehicles: int, seed: int) -> pl.DataFrame:
    """Exactly `vehicles` tracks at 10 Hz, on a straight road of two lanes each way."""
    if vehicles < 1:
        raise ValueError("a simulated highway needs at least one vehicle")
    random = np.random.default_rng(seed)
    tables = []
    for side, direction in enumerate(DIRECTIONS[:vehicles]):
        ids = np.arange(side + 1, vehicles + 1, len(DIRECTIONS))
        table = _measured(_population(len(ids), random), ids, random)
        tables.append(table.with_columns(Direction=pl.lit(direction, pl.Int64)))
    return pl.concat(tables).sort("Vehicle_ID", "Frame_ID")


def _population(count: int, random: np.random.Generator) -> Records:
    def about(usual: float | Floats, spread: float) -> Floats:
        return usual * random.lognormal(0, spread, count)

    truck = random.random(count) < TRUCK_SHARE
    aggression = random.beta(0.9, 3.5, count) * np.where(truck, 0.5, 1)
    cycles = np.arange(count) / VEHICLES_PER_DEMAND_CYCLE + random.random()
    arrivals_per_s = 0.7 + 0.4 * np.sin(2 * np.pi * cycles)
    vehicles = np.zeros(count, Vehicle.dtype)
    vehicles["arrival_s"] = np.cumsum(random.exponential(1 / arrivals_per_s))
    vehicles["length"] = np.where(
        truck, random.uniform(SHORTEST_TRUCK_M, 18, count), random.uniform(3.9, 5.3, count)
    )
    vehicles["desired_speed"] = about(np.where(truck, 23.5, 28.5) + 9 * aggression, 0.07)
    vehicles["headway_s"] = about(np.where(truck, 1.7, 1.35) - aggression, 0.15)
    vehicles["accelerating"] = about(np.where(truck, 0.7, 1.2) + 1.5 * aggression, 0.15)
    vehicles["braking"] = about(1.7 + 3 * aggression, 0.15)
    vehicles["restlessness"] = np.minimum(about(0.02 + 0.06 * aggression, 0.7), 0.35)
    vehicles["restless_period_s"] = random.uniform(10, 40, count)
    vehicles["politeness"] = about(0.4 * (1 - aggression) ** 3, 0.3)
    vehicles["gain_to_change"] = about(0.45 * (1 - aggression) ** 2, 0.4)
    vehicles["imposed_braking"] = np.minimum(about(1.5 + 6 * aggression, 0.2), 6)
    vehicles["change_s"] = 3 + 3 * (1 - aggression) * random.uniform(0.3, 1, count)
    vehicles["lane"] = truck | (random.random(count) < 0.3 + 0.3 * (1 - aggression) ** 3)
    return vehicles


def _measured(vehicles: Records, ids: np.ndarray, random: np.random.Generator) -> pl.DataFrame:
    true = dict(zip(OBSERVED, drive(vehicles).T, strict=True))
    count, vehicle, frame = len(vehicles), true["vehicle"].astype(int), true["frame"].astype(int)

    def wave(amplitude: float | Floats, shortest_s: float, longest_s: float) -> tuple[Floats, ...]:
        """A sine of each vehicle's own period and phase, and its first two derivatives."""
        rate = (2 * np.pi / random.uniform(shortest_s, longest_s, count))[vehicle]
        angle = rate * frame * STEP_S + random.uniform(0, 2 * np.pi, count)[vehicle]
        value = amplitude * np.sin(angle)
        return value, amplitude * rate * np.cos(angle), -value * rate**2

    wander = np.minimum(random.lognormal(np.log(0.12), 0.55, count), 0.7)[vehicle]
    off_centre = random.normal(0, 0.15, count).clip(-0.5, 0.5)[vehicle]
    off_centre += wave(wander, 8, 25)[0] + wave(wander / 3, 4, 8)[0] + wave(NOISE_M, 3, 8)[0]
    local_x = ((true["lateral"] + 0.5) * LANE_FT + off_centre / FOOT_M).round(3)
    position_error, speed_error, acceleration_error = wave(NOISE_M, 3, 8)
    truck = vehicles["length"] >= SHORTEST_TRUCK_M
    width = np.where(truck, random.uniform(2.4, 2.6, count), random.uniform(1.7, 2, count))
    return pl.DataFrame(
        {
            "Vehicle_ID": ids[vehicle],
            "Frame_ID": frame,
            "Total_Frames": np.bincount(vehicle)[vehicle],
            "Global_Time": ORIGIN_MS + 100 * frame,
            "Local_X": local_x,
            "Local_Y": ((true["position"] + position_error + NOISE_M) / FOOT_M).round(3),
            "v_Length": (vehicles["length"] / FOOT_M).round(1)[vehicle],
            "v_Width": (width / FOOT_M).round(1)[vehicle],
            "v_Class": np.where(truck, 3, 2)[vehicle],
            "v_Vel": (np.maximum(true["speed"] + speed_error, 0) / FOOT_M).round(2),
            "v_Acc": ((true["acceleration"] + acceleration_error) / FOOT_M).round(2),
            "Lane_ID": (local_x // LANE_FT).astype(int) + 1,
        }
    )
