"""Measurements on airborne LiDAR: speed, the terrain, and how scores hold up on other data."""
