"""Measure how far a few labels go. It can be stopped and started again."""

import argparse
from pathlib import Path

from scripts.few_labels.curve import curve
from scripts.few_labels.loop import loop
from scripts.few_labels.sites import CLASSES, write_halves

STUDIES = {"curve": curve, "loop": loop}

parser = argparse.ArgumentParser(prog="python -m scripts.few_labels", description=__doc__)
parser.add_argument("study", choices=STUDIES)
parser.add_argument("--data", type=Path, required=True, help="holds the folder airborne")
parser.add_argument("--output", type=Path, default=Path("runs/few_labels"))
parser.add_argument("--seeds", type=int, default=1)
parser.add_argument("--jobs", type=int, default=2, help="runs at a time, each on one thread")
arguments = parser.parse_args()
output = arguments.output.absolute()
for site in CLASSES:
    write_halves(arguments.data, site, output / "halves" / site)
STUDIES[arguments.study](output / "halves", output, range(arguments.seeds), arguments.jobs)
