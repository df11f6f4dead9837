"""Internal: the commands. The only place that imports Hydra."""
