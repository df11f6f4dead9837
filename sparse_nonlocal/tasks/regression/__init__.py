"""Regression: the task, the trend that a network for objects starts from, and the scores."""
