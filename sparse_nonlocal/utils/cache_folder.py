"""The location of the cache, which holds only results that can be rebuilt."""

import os
from pathlib import Path

import platformdirs


def cache_folder(name: str) -> Path:
    """Return the subfolder `name` of $SNL_CACHE, or else of the user's cache. It may not exist yet."""
    return Path(os.environ.get("SNL_CACHE") or platformdirs.user_cache_dir("sparse_nonlocal")) / name
