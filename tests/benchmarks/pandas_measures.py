"""The five measures of risk in plain pandas: `python -m benchmarks.pandas_measures FILE`."""

import sys

import pandas as pd

FOOT_M = 0.3048
SHORTEST_TRACK_FRAMES = 300
SHORTEST_STAY_FRAMES = 10
SMALLEST_GAP_M = 0.5
IN_FEET = ["Local_X", "Local_Y", "v_Length", "v_Vel"]


def closing_rates(rows):
    """How fast each row closes on its leader, and its follower on it, over the net gap."""
    rows = rows.sort_values("Local_Y", kind="stable")
    lanes = rows.groupby(["Direction", "Frame_ID", "Lane_ID"], sort=False)
    leader = lanes[["Local_Y", "v_Length", "v_Vel"]].shift(-1)
    gap = leader["Local_Y"] - leader["v_Length"] - rows["Local_Y"]
    rows["ahead"] = (rows["v_Vel"] - leader["v_Vel"]) / gap.where(gap >= SMALLEST_GAP_M)
    rows["behind"] = lanes["ahead"].shift(1)
    return rows[["ahead", "behind"]].clip(lower=0).fillna(0)


def settled_lanes(rows):
    """A short stay counts as the lane before."""
    first = rows["Vehicle_ID"].diff() != 0
    stay = (first | (rows["Lane_ID"].diff() != 0)).cumsum()
    lasting = stay.groupby(stay).transform("size") >= SHORTEST_STAY_FRAMES
    return rows["Lane_ID"].where(first | lasting).ffill()


def lane_offsets(rows):
    lane = ["Direction", "Lane_ID"]
    centres = rows.groupby([*lane, "Vehicle_ID"])["Local_X"].mean().groupby(lane).median()
    return (rows["Local_X"] - rows[lane].join(centres, on=lane)["Local_X"]).abs()


def measures(path):
    rows = pd.read_csv(path, usecols=["Vehicle_ID", "Frame_ID", "Lane_ID", "Direction", *IN_FEET])
    rows[IN_FEET] *= FOOT_M
    rows = rows.sort_values(["Vehicle_ID", "Frame_ID"], ignore_index=True)
    rows["Lane_ID"] = settled_lanes(rows)
    rows[["ahead", "behind"]] = closing_rates(rows)
    rows["offset"] = lane_offsets(rows)
    rows["change"] = (rows["Vehicle_ID"].diff() == 0) & (rows["Lane_ID"].diff() != 0)
    rows["insertion"] = rows.loc[rows["change"], ["ahead", "behind"]].max(axis=1)
    tracks = rows.groupby("Vehicle_ID")
    distance = tracks["Local_Y"].last() - tracks["Local_Y"].first()
    table = pd.DataFrame(
        {
            "mor1": tracks["ahead"].max(),
            "mor2": tracks["offset"].sum() / distance,
            "mor3": tracks["v_Vel"].std(ddof=0) / tracks["v_Vel"].mean(),
            "mor4": tracks["change"].sum() / distance,
            "mor5": tracks["insertion"].max().fillna(0),
        }
    )
    return table[tracks.size() >= SHORTEST_TRACK_FRAMES].reset_index(names="vehicle")


if __name__ == "__main__":
    measures(sys.argv[1]).to_csv(sys.stdout, index=False)
