"""Counting in whole blocks."""


def ceil_div(count: int, block: int) -> int:
    return (count + block - 1) // block


def round_up(count: int, block: int) -> int:
    return ceil_div(count, block) * block
