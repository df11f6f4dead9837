"""Running a script's parts in turn, and reporting each figure as it comes."""

import argparse
import json
import os
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from scripts.gpu_check.finding import Finding

if TYPE_CHECKING:
    from scripts.gpu_check.setting import Setting

TIME_LIMIT = 600


def parse_options(parser: argparse.ArgumentParser, parts: Sequence[str]) -> argparse.Namespace:
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the parts to run")
    parser.add_argument("--json", type=Path, help="also write the findings here, each as it comes")
    parser.add_argument("--rehearse", action="store_true", help="try this script on the CPU, at a tiny size")
    options = parser.parse_args()
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    if not options.rehearse and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device. --rehearse tries the script without one.")
    return options


def run_parts(package: str, options: argparse.Namespace, tuned: str) -> None:
    """Each part is a module of `package`, with a `check`."""
    os.environ["TRITON_INTERPRET"] = str(int(options.rehearse))
    import triton  # only now, like all that imports the engine, since it reads that variable once

    from scripts.gpu_check.setting import Setting

    hardware = "a CPU rehearsal, which shows nothing about a GPU" if options.rehearse else torch.cuda.get_device_name()
    print(system := f"torch {torch.__version__}, Triton {triton.__version__}, {hardware}")
    start, setting = time.monotonic(), Setting(options.rehearse, options.data, tuned)
    findings: dict[str, list[dict[str, Any]]] = {}
    for name in options.only:
        print(f"\n{name}, from {time.monotonic() - start:.0f} s", flush=True)
        findings[name] = []
        for finding in _findings(f"{package}.{name}", setting):
            print(finding, flush=True)
            findings[name].append(finding._asdict() | {"verdict": finding.verdict})
            if options.json:
                options.json.write_text(json.dumps({"system": system, "findings": findings}, indent=2))

    duration = Finding("seconds in all", time.monotonic() - start, at_most=setting.size(TIME_LIMIT, None))
    print(f"\n{duration}")
    failed = [name for name, found in findings.items() if any(finding["verdict"] == "FAILED" for finding in found)]
    if failed or duration.verdict == "FAILED":
        sys.exit(f"Failed: {', '.join(failed) or 'the time limit'}")
    print(f"Passed {', '.join(findings)} on {hardware}.")


def _findings(module: str, setting: "Setting") -> Iterator[Finding]:
    """A part that raises has failed, and the others still run."""
    torch.manual_seed(0)
    try:
        with setting.kernels("reference"):  # wherever a part does not choose: the CPU's tuned kernels need Numba
            yield from import_module(module).check(setting)
    except Exception:
        traceback.print_exc()
        yield Finding("exceptions", 1, at_most=0)
