"""Time the built-in engine against its peers. Run `python -m scripts.benchmark --help` in a checkout."""
