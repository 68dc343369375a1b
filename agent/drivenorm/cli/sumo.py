"""The start time of the tables that `drivenorm sumo --out` writes."""

TABLE_START = 1_704_067_200  # 2024-01-01 UTC: fixed, so that a seed always gives the same table
