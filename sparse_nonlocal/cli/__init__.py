"""Internal: the console commands, with their flags, help and sweeps."""
