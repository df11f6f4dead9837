"""Internal: each command's work, from a checked config to its files. The engine is chosen here."""
