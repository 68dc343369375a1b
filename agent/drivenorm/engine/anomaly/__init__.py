"""The anomaly detector: kernels over per-vehicle structures, and the Python that drives them."""
