"""The second paper's measures, features and model, for live and offline use."""
