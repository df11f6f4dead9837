"""Internal: data drift, or how an input differs from a model's training data, and its correction."""
