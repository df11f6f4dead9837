"""What a command reports, and what it leaves unloaded, before and while it starts."""

import subprocess
import sys

import pytest

MISTAKES = [
    ("train", ["data=scenes", "data.root=absent"], "data.root: there is no folder"),
    ("train", ["train.epoch=3"], "Did you mean train.epochs?"),
    ("train", ["model.widht=3"], "Did you mean model.widths?"),
    ("train", ["init_from=absent.pt"], "There is no checkpoint"),
    ("train", ["resume=config.yaml"], "is a config, not a checkpoint"),
    ("train", ["--multirun", "precision=fp32,bf61", "output=out"], "precision='bf61'"),
    ("train", ["resume=absent.pt"], "There is no checkpoint"),
    ("predict", ["checkpoint=airborne", "input=absent", "output=out"], "input: there is no file or folder"),
    ("predict", ["checkpoint=airborne", "input=.", "output=out", "votes=0"], "votes=0"),
    ("evaluate", ["checkpoint=airbourne"], "The pretrained ones are: airborne"),
    ("export", ["checkpoint=."], "is a folder"),
    ("view", ["input=absent.laz"], "input: there is no file or folder"),
    ("report", ["runs=absent"], "runs: there is no folder"),
]


def run_without(modules, command, words, folder):
    code = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"
    code += f"from sparse_nonlocal.cli.{command} import main; main()"
    return subprocess.run([sys.executable, "-c", code, *map(str, words)], cwd=folder, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(("command", "words", "message"), MISTAKES, ids=str)
def test_a_mistake_is_reported_without_torch(command, words, message, tmp_path):
    done = run_without(["torch", "scipy", "numba"], command, words, tmp_path)
    assert done.stderr.startswith("error: ")
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_labelling_a_las_file_loads_no_plotting_and_no_compiler(scenes, tmp_path):
    words = "checkpoint=airborne", f"input={scenes / 'test/d.laz'}", "output=out"
    done = run_without(["matplotlib", "open3d", "joblib", "tensorboard", "torch._dynamo"], "predict", words, tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/d.laz").exists()
