"""Compare `precision=bf16` with fp32 on a CPU: the U-Net's speed, and the labels that the pretrained model gives."""

import argparse
from pathlib import Path
from statistics import median

from scripts.benchmark.runner import Runner
from scripts.benchmark.workloads import Batch, make_batches
from sparse_nonlocal import engine
from sparse_nonlocal.kernels import bf16_convolutions
from sparse_nonlocal.kernels.cpu import bfloat16
from sparse_nonlocal.predict import Predictor


def speed_table(runner: Runner, batches: list[Batch]) -> str:
    """Markdown, with the median times. The two precisions take turns, and the first batch warms up."""
    lines = ["| U-Net | bf16, ms | fp32, ms |", "|---|---|---|"]
    for name, step in {"Training step": runner.training, "Inference": runner.inference}.items():
        times = [(bf16_convolutions()(step)(batch), step(batch)) for batch in batches]
        half, single = (1e3 * median(column) for column in zip(*times[1:], strict=True))
        lines.append(f"| {name} | {half:.1f} | {single:.1f} ({single / half:.2f}x) |")
    return "\n".join(lines)


def labels_table(files: list[Path]) -> str:
    """Markdown, with the share of each file's points that have the same label in both precisions."""
    predictors = [Predictor("airborne", device="cpu", precision=precision) for precision in ("fp32", "bf16")]
    lines = ["| File | Points | Labels unchanged |", "|---|---|---|"]
    for file in files:
        single, half = (predictor.segment(file) for predictor in predictors)
        lines.append(f"| {file.parent.name}/{file.name} | {len(single):,} | {(single == half).mean():.3%} |")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmark.precision", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with lidarhd/ and airborne/")
    parser.add_argument("--steps", type=int, default=15, help="timed steps behind each median")
    options = parser.parse_args()
    bfloat16.IS_FAST = True  # so that any processor takes the path
    if bfloat16.IS_NATIVE:
        runner = Runner(engine.__name__, "unet", None, "cpu")
        print(speed_table(runner, make_batches("unet", options.data, 1 + options.steps)), end="\n\n", flush=True)
    else:
        print("This processor has no AVX512-BF16. The instructions are emulated, and nothing is timed.\n")
    print(labels_table(sorted(options.data.glob("airborne/val/*/*.la[sz]"))))
