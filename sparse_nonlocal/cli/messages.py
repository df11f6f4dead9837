"""Earlier names, for tests/data/test_cache.py."""

from sparse_nonlocal.cli.errors import handle_errors as explaining
from sparse_nonlocal.utils.console import show_log

__all__ = ["explaining", "show_log"]
