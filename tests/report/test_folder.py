"""snl-eval and snl-report replace nothing but their own results."""

import shutil

import pytest
from filelock import FileLock

from sparse_nonlocal import evaluate
from sparse_nonlocal.data import read_cloud
from sparse_nonlocal.report import evaluation
from sparse_nonlocal.report.folder import RECORD
from tests.commands import metrics, refusal, snl
from tests.toy_data import write_objects


@pytest.fixture
def run(object_run, tmp_path):
    ignored = shutil.ignore_patterns("eval_*", "report_*")
    return shutil.copytree(object_run, tmp_path / "run", ignore=ignored)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def folders(run, pattern):
    return sorted(path.name for path in run.glob(pattern))


@pytest.mark.slow
def test_another_evaluation_gets_a_folder_of_its_own(run, tmp_path, capsys):
    checkpoint, root = f"checkpoint={run / 'best.pt'}", write_objects(tmp_path / "data", names=["plate", "pole"])
    snl("eval", checkpoint)
    before = contents(run / "eval_test")
    for _ in range(2):
        snl("eval", checkpoint, f"data.root={root}")
    assert "go to eval_test_2" in capsys.readouterr().out
    snl("eval", checkpoint, "data.up_axis=y")
    (root / "pole/test/0.xyz").unlink()
    snl("eval", checkpoint, f"data.root={root}")
    assert contents(run / "eval_test") == before

    snl("eval", checkpoint, "batch_size=2")
    assert [metrics(run / name)["count"] for name in folders(run, "eval_*")] == [9, 6, 9, 5]
    assert (run / "eval_test" / RECORD).exists()


def test_results_whose_settings_are_not_recorded_are_kept(run):
    """Release 0.1.0 left its evaluations so."""
    snl("eval", f"checkpoint={run / 'best.pt'}", "data.up_axis=y")
    (run / "eval_test" / RECORD).unlink()
    before = metrics(run / "eval_test")
    snl("eval", f"checkpoint={run / 'best.pt'}")
    assert (folders(run, "eval_*"), metrics(run / "eval_test")) == (["eval_test", "eval_test_2"], before)


@pytest.mark.slow
def test_other_weights_or_other_live_data_are_another_evaluation(run, objects):
    cube, pole = (read_cloud(objects / name / "test/0.xyz") for name in ("cube", "pole"))
    names = [evaluate(run / "best.pt", data={"test": [(cloud, "cube")]}).folder.name for cloud in (cube, pole, cube)]
    assert names == ["eval_test", "eval_test_2", "eval_test"]
    assert evaluate(run / "best.pt").folder.name == "eval_test_3"
    shutil.copy(run / "last.pt", run / "best.pt")
    assert evaluate(run / "best.pt").folder.name == "eval_test_4"


@pytest.mark.parametrize("name", ["metrics.json", "files.csv", "confusion.csv", "confusion.png"])
def test_a_users_file_is_refused_before_any_work(run, tmp_path, monkeypatch, name):
    (output := tmp_path / "out").mkdir()
    (output / name).write_text("mine")
    monkeypatch.setattr(evaluation, "labelled_examples", None)
    message = refusal("eval", f"checkpoint={run / 'best.pt'}", f"output={output}")
    assert (name in message, "output=" in message, contents(output)) == (True, True, {name: b"mine"})


@pytest.mark.slow
def test_a_chosen_output_takes_only_the_same_evaluation(run, tmp_path):
    words = [f"checkpoint={run / 'best.pt'}", f"output={tmp_path / 'out'}"]
    for _ in range(2):
        snl("eval", *words)
    assert "other data or other settings" in refusal("eval", *words, "split=val")
    with FileLock(tmp_path / "out/.snl-results.lock"):
        assert "Another command is writing" in refusal("eval", *words)
    (tmp_path / "out/files.csv").write_text("mine")
    assert "files.csv was changed" in refusal("eval", *words)
    snl("eval", *words, "split=val", "overwrite=true")
    assert metrics(tmp_path / "out")["split"] == "val"


def test_a_failed_evaluation_claims_nothing(run, tmp_path):
    checkpoint, root = f"checkpoint={run / 'best.pt'}", write_objects(tmp_path / "data")
    (root / "pole").rename(root / "mast")
    assert "lacks" in refusal("eval", checkpoint, f"data.root={root}")
    assert folders(run, "eval_*") == []
    snl("eval", checkpoint)
    before = contents(run / "eval_test")
    assert "lacks" in refusal("eval", checkpoint, f"data.root={root}", "overwrite=true")
    assert contents(run / "eval_test") == before


@pytest.mark.slow
def test_a_report_replaces_only_itself(run, tmp_path):
    snl("report", f"runs={run}")
    before = contents(run / "report_val")
    snl("report", f"runs={run}", "baseline=attention=nonlocal")
    assert contents(run / "report_val") == before
    snl("report", f"runs={run}")
    assert folders(run, "report_*") == ["report_val", "report_val_2"]

    (tmp_path / "report.md").write_text("mine")
    assert "report.md is not known" in refusal("report", f"runs={run}", f"output={tmp_path}")
    assert (tmp_path / "report.md").read_text() == "mine"
