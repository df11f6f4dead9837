"""Internal: training and scoring a model that is handed in, with its data."""
