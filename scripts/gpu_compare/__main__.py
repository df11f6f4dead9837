"""Time the opt-in GPU paths against spconv and against the first release, and try resuming and NCCL."""

import argparse
from pathlib import Path

from scripts.gpu_check.running import parse_options, run_parts

PARTS = "streets", "objects", "resume", "group", "epoch"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.gpu_compare", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with modelnet40_1024/ and semantickitti*/")
    run_parts("scripts.gpu_compare", parse_options(parser, PARTS), "tiled")


if __name__ == "__main__":
    main()
