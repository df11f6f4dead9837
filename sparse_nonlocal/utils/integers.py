"""Integer arithmetic on whole blocks."""


def ceil_div(count: int, block: int) -> int:
    """Return how many blocks of size `block` are needed to hold `count` items."""
    return (count + block - 1) // block


def round_up(count: int, block: int) -> int:
    """Round `count` up to a multiple of `block`."""
    return ceil_div(count, block) * block
