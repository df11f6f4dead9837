"""Internal: the config's schema, the role of each key, and the composition of a user's settings into one config."""
