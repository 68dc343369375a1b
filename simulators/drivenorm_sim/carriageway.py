"""Two-lane traffic: the Intelligent Driver Model for car following, MOBIL for lane changes."""

import math

import numpy as np

from drivenorm.kernels.jit import helper, kernel, rare_helper
from drivenorm.kernels.structs import Array, Floats, Records, Struct
from drivenorm_sim.driving import STEP_S

# Positions are of a vehicle's front. Traffic settles before 0, and is observed from there on.
ENTRY_M, EXIT_M = -200.0, 1050.0
HARDEST_BRAKING = 8.0
STANDSTILL_GAP_M = 2.0
KEEP_RIGHT_BIAS = 0.1
SECONDS_BETWEEN_CHANGES = 3.0
OBSERVED = ("vehicle", "frame", "position", "lateral", "speed", "acceleration")


class Vehicle(Struct):
    arrival_s: float
    length: float
    desired_speed: float
    headway_s: float
    accelerating: float
    braking: float
    restlessness: float  # the share by which the desired speed swings
    restless_period_s: float
    politeness: float
    gain_to_change: float
    imposed_braking: float  # the hardest braking that its lane change may force
    change_s: float
    lane: int  # 0 is the left one; during a change, the target
    since_change_s: float
    position: float
    speed: float


def drive(vehicles: Records) -> Floats:
    """Drives `vehicles`, given in order of arrival, to the exit. Returns rows of `OBSERVED`.

    `lateral` is in lanes, from the centre of the left one.
    """
    vehicles = vehicles.copy()
    vehicles["position"], vehicles["since_change_s"] = ENTRY_M, math.inf
    position, arrival_s = vehicles["position"], vehicles["arrival_s"]
    frames: list[Floats] = []
    first = entered = 0
    while first < len(vehicles):
        frame = len(frames) + 1
        if entered < len(vehicles) and arrival_s[entered] <= frame * STEP_S:
            entered += _enter(vehicles[first : entered + 1])
        rows = np.empty((entered - first, len(OBSERVED)))
        frames.append(rows[: _advance(vehicles[first:entered], first, frame, rows)])
        while first < entered and position[first] > EXIT_M:
            first += 1
    return np.concatenate(frames)


@kernel
def _enter(road: Array[Vehicle]) -> bool:
    """Lets the last vehicle on if there is room, in its preferred lane if it can."""
    own = len(road) - 1
    vehicle = road[own]
    for lane in (vehicle.lane, 1 - vehicle.lane):
        leader, _ = _neighbours(road, own, lane)
        gap, speed = _gap(road, own, leader), vehicle.desired_speed
        if gap < 4 * speed:
            speed = min(speed, road[leader].speed)
        if gap > STANDSTILL_GAP_M + speed * vehicle.headway_s:
            vehicle.lane, vehicle.speed = lane, speed
            return True
    return False


@kernel
def _advance(road: Array[Vehicle], first: int, frame: int, rows: Floats) -> int:
    """Moves every vehicle one step. Returns how many are in view, and so were written to `rows`."""
    seen = 0
    for own in range(len(road)):
        vehicle = road[own]
        settled = vehicle.since_change_s > vehicle.change_s + SECONDS_BETWEEN_CHANGES
        looks = (frame + first + own) % 5 == 0
        if settled and looks and vehicle.position > ENTRY_M / 2 and _changes(road, own):
            vehicle.lane, vehicle.since_change_s = 1 - vehicle.lane, 0.0
        speed = _next_speed(road, own)
        acceleration = (speed - vehicle.speed) / STEP_S
        vehicle.position += (speed + vehicle.speed) / 2 * STEP_S
        vehicle.speed = speed
        vehicle.since_change_s += STEP_S
        if 0 <= vehicle.position <= EXIT_M:
            progress = min(vehicle.since_change_s / vehicle.change_s, 1.0)
            remaining = (1 + math.cos(math.pi * progress)) / 2
            rows[seen, 0], rows[seen, 1], rows[seen, 2] = first + own, frame, vehicle.position
            rows[seen, 3] = abs(vehicle.lane - remaining)
            rows[seen, 4], rows[seen, 5] = speed, acceleration
            seen += 1
    return seen


@rare_helper
def _next_speed(road: Array[Vehicle], own: int) -> float:
    acceleration = math.inf
    for lane in range(2):
        if _occupies(road[own], lane):
            leader, _ = _neighbours(road, own, lane)
            acceleration = min(acceleration, _following(road, own, leader))
    speed = road[own].speed + max(acceleration, -HARDEST_BRAKING) * STEP_S
    return max(speed, 0.0)


@rare_helper
def _changes(road: Array[Vehicle], own: int) -> bool:
    """MOBIL: change if it is safe, and gains more than it costs the followers."""
    vehicle = road[own]
    leader, follower = _neighbours(road, own, vehicle.lane)
    new_leader, new_follower = _neighbours(road, own, 1 - vehicle.lane)
    if min(_gap(road, own, new_leader), _gap(road, new_follower, own)) < STANDSTILL_GAP_M:
        return False
    own_after, follower_after = (
        _following(road, own, new_leader),
        _following(road, new_follower, own),
    )
    if min(own_after, follower_after) < -vehicle.imposed_braking:
        return False
    others_gain = follower_after - _following(road, new_follower, new_leader)
    others_gain += _following(road, follower, leader) - _following(road, follower, own)
    gain = own_after - _following(road, own, leader) + vehicle.politeness * others_gain
    bias = KEEP_RIGHT_BIAS if vehicle.lane == 0 else -KEEP_RIGHT_BIAS
    return gain + bias > vehicle.gain_to_change


@rare_helper
def _following(road: Array[Vehicle], own: int, leader: int) -> float:
    """The Intelligent Driver Model's acceleration. An index of -1 means no vehicle."""
    if own < 0:
        return 0.0
    vehicle = road[own]
    speed = vehicle.speed
    # The desired speed oscillates with position, so that this function needs no time argument.
    cycles = vehicle.position / (vehicle.desired_speed * vehicle.restless_period_s)
    swing = vehicle.restlessness * math.sin(math.tau * cycles + vehicle.arrival_s)
    urge = 1 - (speed / (vehicle.desired_speed * (1 + swing))) ** 4
    if leader >= 0:
        closing = speed - road[leader].speed
        to_brake = closing / (2 * math.sqrt(vehicle.accelerating * vehicle.braking))
        wanted_gap = STANDSTILL_GAP_M + speed * max(vehicle.headway_s + to_brake, 0.0)
        urge -= (wanted_gap / max(_gap(road, own, leader), 0.1)) ** 2
    return vehicle.accelerating * urge


@rare_helper
def _neighbours(road: Array[Vehicle], own: int, lane: int) -> tuple[int, int]:
    """The leader and follower in `lane`, or -1 where there is none."""
    leader = follower = -1
    ahead, behind = math.inf, -math.inf
    for other in range(len(road)):
        if other != own and _occupies(road[other], lane):
            offset = road[other].position - road[own].position
            if 0 <= offset < ahead:
                leader, ahead = other, offset
            elif behind < offset < 0:
                follower, behind = other, offset
    return leader, follower


@helper
def _occupies(vehicle: Vehicle, lane: int) -> bool:
    """A vehicle holds both lanes for the whole of a change."""
    return vehicle.lane == lane or vehicle.since_change_s < vehicle.change_s


@helper
def _gap(road: Array[Vehicle], own: int, leader: int) -> float:
    if own < 0 or leader < 0:
        return math.inf
    return road[leader].position - road[leader].length - road[own].position
