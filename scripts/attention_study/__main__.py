"""Repeat the study in docs/results.md. Each step can be stopped and started again.

pilot: score each linear-cost block once.
train: train what is not finished.
score: score and time the trained networks, which wants quiet cores, and write study.md and study.png.
"""

import argparse
from pathlib import Path

from scripts.attention_study import latency, summary
from scripts.attention_study.design import SEEDS, TASKS, pilot_runs, study_runs
from scripts.attention_study.scores import scores_of
from scripts.training_runs import train_all, unfinished
from sparse_nonlocal.utils.drawing import write_picture


def pilot(data: Path, output: Path, jobs: int) -> None:
    train_all(pilot_runs(), data, output, jobs)
    print(summary.pilot_table({run: scores_of(run, data, output) for run in pilot_runs()}))


def train(data: Path, output: Path, jobs: int) -> None:
    train_all(study_runs(), data, output, jobs)


def score(data: Path, output: Path) -> None:
    if missing := unfinished(study_runs(), output):
        raise SystemExit(f"{len(missing)} runs in {output} have not finished. Run the step train first.")
    results, latencies = {run: scores_of(run, data, output) for run in study_runs()}, {}
    for task in TASKS:
        runs = [run for run in study_runs() if (run.arm.task, run.seed) == (task, SEEDS[0])]
        latencies |= latency.milliseconds(runs, data, output)
    print(table := summary.study_table(results, latencies))
    (output / "study.md").write_text(f"{table}\n", encoding="utf-8")
    write_picture(output / "study.png", summary.plot(results, latencies))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["pilot", "train", "score"])
    parser.add_argument("--data", type=Path, required=True, help=f"holds {' and '.join(TASKS.values())}")
    parser.add_argument("--output", type=Path, default=Path("runs/attention_study"))
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, each on one thread")
    arguments = parser.parse_args()
    folders = arguments.data.absolute(), arguments.output
    if arguments.step == "score":
        score(*folders)
    else:
        {"pilot": pilot, "train": train}[arguments.step](*folders, arguments.jobs)


if __name__ == "__main__":
    main()
