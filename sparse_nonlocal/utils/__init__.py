"""Internal: small helpers that know nothing of point clouds or networks."""
