"""Finds out what a data set holds: its folder layout, its files and labels, and its splits."""
