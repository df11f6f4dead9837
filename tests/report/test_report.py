import csv
import shutil

import numpy as np
import pytest
import torch
from scipy import stats

from sparse_nonlocal import engine
from sparse_nonlocal.attention import NonLocal
from sparse_nonlocal.models import ResNet
from sparse_nonlocal.report.comparison import Run, Variant, margin
from sparse_nonlocal.report.costs import measure_costs
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.tasks.batches import Batch
from tests.commands import metrics, on_objects, refusal, snl, stored


@pytest.mark.slow
def test_a_sweep_is_summed_up_and_paired_by_seed(objects, tmp_path):
    words = [*on_objects(objects), "train.epochs=2", "data.features=[xyz,offset]"]  # so that the seeds differ
    snl("train", "-m", *words, "attention=none,multihead", "seed=0,1,2", f"output={tmp_path}")
    shutil.rmtree(tmp_path / "attention=multihead,seed=0")
    snl("report", f"runs={tmp_path}")

    def scores(kind, seeds):
        return np.array([100 * metrics(tmp_path / f"attention={kind},seed={seed}")["accuracy"] for seed in seeds])

    plain, attending = csv.DictReader((tmp_path / "report_val/report.csv").read_text().splitlines())
    assert (plain["variant"], plain["difference"], attending["variant"]) == ("none", "", "multihead")
    assert float(plain["mean"]) == pytest.approx(scores("none", range(3)).mean())
    assert float(plain["std"]) == pytest.approx(scores("none", range(3)).std(ddof=1)) != 0
    paired = scores("multihead", [1, 2]) - scores("none", [1, 2])
    assert float(attending["difference"]) == pytest.approx(paired.mean())
    weights = stored(tmp_path / "attention=none,seed=0/best.pt")["model"]
    learned = [weight.numel() for name, weight in weights.items() if "running" not in name and "tracked" not in name]
    assert int(plain["parameters"]) == sum(learned)
    assert "| multihead | 2 |" in (tmp_path / "report_val/report.md").read_text()
    assert (tmp_path / "report_val/report.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_names_stay_text_and_other_settings_get_their_own_row(objects, tmp_path):
    words = [*on_objects(objects), "train.epochs=1", "attention.name='=<b>|x'"]
    snl("train", "-m", *words, "attention.block.latent=2,4", f"output={tmp_path}")
    snl("report", f"runs={tmp_path}", "split=test")
    assert r"| =\<b\>\|x attention.block.latent=2 |" in (tmp_path / "report_test/report.md").read_text()
    assert '"\'=<b>|x attention.block.latent=4"' in (tmp_path / "report_test/report.csv").read_text()


def test_runs_on_other_data_are_not_compared(object_run, scene_run, tmp_path):
    assert "no finished run" in refusal("report", f"runs={tmp_path}")
    for run in (object_run, scene_run):
        shutil.copytree(run, tmp_path / run.name)
    assert "differ in their task, their classes" in refusal("report", f"runs={tmp_path}")


def test_the_margin_is_a_paired_t_interval():
    differences = [0.4, -0.1, 0.9]
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    assert margin(differences) == pytest.approx((high - low) / 2)

    def verdict(values, higher_is_better=True):
        baseline = Variant("none", {seed: Run(None, None, 0) for seed in range(len(values))})
        runs = {seed: Run(None, None, value, higher_is_better) for seed, value in enumerate(values)}
        return Variant("other", runs, baseline).verdict

    assert verdict([1, 1.1, 1.2], higher_is_better=False) == "worse"
    verdicts = [verdict(values) for values in (differences, [1, 1.1, 1.2], [-1, -1.1, -1.2], [5])]
    assert verdicts == ["within the noise", "better", "worse", "one seed cannot tell"]


def test_flops_and_memory_match_a_count_by_hand():
    rows, width, latent = 100, 16, 2
    coordinates = torch.zeros(rows, 4, dtype=torch.int32)
    coordinates[:, 1] = 4 * torch.arange(rows)  # too far apart to have neighbours, or to merge
    shape = {"stem_width": 8, "widths": [width], "depths": [0], "attention_stages": [1]}
    network = Network(ResNet(engine, 3, 5, attention=NonLocal, **shape), engine.SparseTensor)
    costs = measure_costs(network, Batch(coordinates, torch.randn(rows, 3), None, None))
    products = rows * (3 * 8 + 8 * width + 4 * width * latent) + 2 * rows**2 * latent + 2 * width * 5
    assert costs.gflops * 1e9 == pytest.approx(2 * products)
    assert 4 * (costs.parameters + rows * width) < costs.peak_mb * 1e6 < 2e6
