import polars as pl
import pytest

from drivenorm_sim.highway import simulate_highway


@pytest.fixture(scope="module")
def tracks():
    return simulate_highway(401, seed=1)


def step(column):
    return pl.col(column).diff().over("Vehicle_ID")


def test_the_seed_decides_the_traffic(tracks):
    assert tracks.equals(simulate_highway(401, seed=1))
    assert not tracks.equals(simulate_highway(401, seed=2))


@pytest.mark.parametrize("vehicles", [1, 2, 3, 50])
def test_there_are_as_many_tracks_as_asked_for(vehicles):
    ids = simulate_highway(vehicles, seed=0)["Vehicle_ID"]
    assert ids.unique(maintain_order=True).to_list() == list(range(1, vehicles + 1))


def test_an_empty_highway_is_refused():
    with pytest.raises(ValueError, match="at least one vehicle"):
        simulate_highway(0, seed=0)


def test_tracks_are_unbroken_and_long(tracks):
    assert tracks.select((step("Frame_ID") == 1).all()).item()
    assert (tracks.unique("Vehicle_ID")["Total_Frames"] >= 300).mean() > 0.95


def test_vehicles_in_a_lane_never_overlap(tracks):
    rear = pl.col("Local_Y") - pl.col("v_Length")
    gap = rear.shift(-1).over("Direction", "Frame_ID", "Lane_ID") - pl.col("Local_Y")
    assert tracks.sort("Local_Y").select(gap.min()).item() > 0


def test_some_vehicles_change_lane_and_do_so_smoothly(tracks):
    assert set(tracks["Lane_ID"]) == {1, 2}
    assert 20 < tracks.filter(step("Lane_ID") != 0)["Vehicle_ID"].n_unique() < 250
    assert tracks.select(step("Local_X").abs().max()).item() < 1


def test_speeds_agree_with_positions(tracks):
    mean_speed = pl.col("v_Vel") - step("v_Vel") / 2
    assert tracks.select((step("Local_Y") * 10 - mean_speed).abs().max()).item() < 0.1
