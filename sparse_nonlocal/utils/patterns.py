"""Patterns for the dotted names of modules and parameters."""

import re


def matches(pattern: str, name: str) -> bool:
    """Match a dotted name. `*` is any text without a dot, `?` is one such character, and `**` is any text."""
    wildcards = {"**": ".*", "*": r"[^.]*", "?": r"[^.]"}
    parts = re.split(r"(\*\*|\*|\?)", pattern)
    return bool(re.fullmatch("".join(wildcards.get(part) or re.escape(part) for part in parts), name))


def matches_within(pattern: str, name: str) -> bool:
    """Return whether the pattern matches `name`, or a module that contains it."""
    parts = name.split(".")
    return any(matches(pattern, ".".join(parts[: depth + 1])) for depth in range(len(parts)))
