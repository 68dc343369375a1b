"""Physical constants. Kernels import them, so this module imports nothing."""

G = 9.80665  # m/s²
MPH = 0.44704  # in m/s
METRES_PER_DEGREE = 111_195.0  # of latitude, on average
TIGHTEST_TURN_M = 4.0  # the least radius that a road vehicle can drive
