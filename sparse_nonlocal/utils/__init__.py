"""Small internal helpers that several packages share."""
