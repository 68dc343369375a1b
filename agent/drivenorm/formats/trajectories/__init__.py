"""Trajectories along a road with lanes, as cameras, drones and simulators record them.

Every dialect comes out as a frame in SI units, with those of these columns that it has:

    sender, t, speed, ax, kind, length, width
    site, period, direction  vehicles can meet only where these agree
    identity                 tells apart vehicles that share an id
    lane, along (of the front, growing with travel), across, and centre (of that lane, as surveyed)
    lat, lon, heading (of the front), and geographic, which is false if the place is made up
"""
