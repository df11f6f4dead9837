"""Check the Triton kernels, mixed precision, training and speed on a GPU. Needs torch, Triton and NumPy."""

import argparse
from pathlib import Path

from scripts.gpu_check.running import parse_options, run_parts

PARTS = "kernels", "layers", "networks", "attention", "training", "speed"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.gpu_check", description=__doc__)
    parser.add_argument("--data", type=Path, help="ModelNet40's *train*.h5 and *test*.h5 (default: synthetic shapes)")
    parser.add_argument("--kernels", choices=["triton", "tiled"], default="triton", help="the set to check")
    options = parse_options(parser, PARTS)
    if options.data and not all(any(options.data.glob(f"*{split}*.h5")) for split in ("train", "test")):
        parser.error(f"--data {options.data} must be a folder with both *train*.h5 and *test*.h5")
    run_parts("scripts.gpu_check", options, options.kernels)


if __name__ == "__main__":
    main()
