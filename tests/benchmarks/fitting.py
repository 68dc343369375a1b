"""The search with which the benchmarks choose a rule's constants."""


def ascend(tuning_type, grid, worth):
    """Coordinate ascent, from the second value of each constant in the grid."""
    best, previous = tuning_type(**{name: values[1] for name, values in grid.items()}), None
    while best != previous:
        previous = best
        for name, values in grid.items():
            best = max([best, *(best._replace(**{name: value}) for value in values)], key=worth)
    return best
