"""Train and score instance segmentation beside its baselines. It can be stopped and started again."""

import argparse
from pathlib import Path

from scripts.instance_study.studies import picture, tables, trees

STUDIES = {"osd": tables, "trees": trees, "picture": picture}

parser = argparse.ArgumentParser(prog="python -m scripts.instance_study", description=__doc__)
parser.add_argument("study", choices=STUDIES, help="picture needs the runs of trees")
parser.add_argument("--data", type=Path, required=True, help="holds the folders osd and trees")
parser.add_argument("--output", type=Path, default=Path("runs/instance_study"))
arguments = parser.parse_args()
STUDIES[arguments.study](arguments.data.absolute(), arguments.output.absolute())
