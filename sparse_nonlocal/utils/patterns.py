"""Patterns for the dotted names of modules and parameters."""

import re


def matches(pattern: str, name: str) -> bool:
    """`*` stands for any part of one name between dots, `?` for one letter of it, and `**` for anything."""
    wildcards = {"**": ".*", "*": r"[^.]*", "?": r"[^.]"}
    parts = re.split(r"(\*\*|\*|\?)", pattern)
    return bool(re.fullmatch("".join(wildcards.get(part) or re.escape(part) for part in parts), name))


def matches_within(pattern: str, name: str) -> bool:
    """Whether the pattern matches `name`, or a module that holds it."""
    parts = name.split(".")
    return any(matches(pattern, ".".join(parts[: depth + 1])) for depth in range(len(parts)))
