"""Data drift: how an input differs from a model's training data, and how to correct it."""
