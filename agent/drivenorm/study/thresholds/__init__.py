"""The first paper's analyses: of its parameters, its assumptions, its validity and its rivals."""
