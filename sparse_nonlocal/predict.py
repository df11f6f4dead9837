"""Prediction from Python."""

from sparse_nonlocal.workflows.predictor import Predictor

__all__ = ["Predictor"]
