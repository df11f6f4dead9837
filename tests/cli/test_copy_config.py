"""snl-config, and the files in configs/ as the source of every default."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sparse_nonlocal.cli.copy_config import main
from sparse_nonlocal.config.presets import DEFAULTS, key_comments
from tests.commands import MODULES, snl

ROOT = Path(__file__).parents[2]
SHIPPED = sorted(path.relative_to(DEFAULTS).with_suffix("").as_posix() for path in DEFAULTS.rglob("*.yaml"))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shown(capsys):
    def show(command, *words):
        capsys.readouterr()
        snl(command, *words, "--cfg", "job")
        return capsys.readouterr().out

    return show


@pytest.mark.slow
@pytest.mark.parametrize("shipped", SHIPPED)
def test_a_copy_gives_the_config_that_its_name_does_and_keeps_its_comments(shipped, shown):
    group, _, name = shipped.rpartition("/")
    main([shipped.removeprefix("experiment/")])
    command = name if shipped in MODULES else "train"
    choice = [f"{'config' if group == 'experiment' else group}={name}"] if group else []
    data = ["data=scenes"] if group == "model" and ("unet" in name or "ptv3" in name) else []
    assert shown(command, f"config={name}.yaml", *data) == shown(command, *choice, *data)

    copy, source = Path(f"{name}.yaml").read_text(), (DEFAULTS / f"{shipped}.yaml").read_text()
    comments = [line for line in source.splitlines() if line.startswith("#")]
    comments += [f"# {text}" for key, text in key_comments(shipped).items() if not key.startswith("hydra")]
    assert [comment for comment in comments if comment not in copy] == []
    if group not in ("", "experiment"):  # every key is there to edit, the inherited ones too
        assert yaml.safe_load(copy)[group] == yaml.safe_load(shown(command, *choice, *data))[group]


def test_a_class_that_is_deleted_from_a_copy_stays_deleted(shown):
    main(["data/s3dis", "my.yaml"])
    Path("my.yaml").write_text(Path("my.yaml").read_text().replace("    sofa: [9]\n", ""))
    classes = yaml.safe_load(shown("train", "config=my.yaml"))["data"]["classes"]
    assert ("sofa" in classes, len(classes)) == (False, 12)


def test_a_copy_of_train_leaves_the_groups_to_the_command_line(shown):
    main(["train"])
    assert shown("train", "config=train.yaml", "data=scenes") == shown("train", "data=scenes")


def test_the_list_has_every_name(capsys):
    main([])
    assert set(capsys.readouterr().out.split()) >= {name.removeprefix("experiment/") for name in SHIPPED}


@pytest.mark.parametrize(
    ("file", "advice"), [("conf/", "conf/lidarhd.yaml"), ("a/my own.yaml", "'a/my own.yaml'"), ("lidarhd", "./lidarhd")]
)
def test_the_advised_command_finds_the_copy(file, advice, capsys):
    main(["lidarhd", file])
    assert capsys.readouterr().out.endswith(f"snl-train config={advice}\n")
    assert Path(advice.strip("'")).read_text() == (DEFAULTS / "experiment/lidarhd.yaml").read_text()


def test_nothing_is_overwritten_and_a_wrong_name_writes_nothing():
    Path("airborne.yaml").write_text("mine")
    with pytest.raises(SystemExit, match=r"airborne\.yaml exists already"):
        main(["airborne"])
    with pytest.raises(SystemExit, match=r"(?s)no shipped config scenes.*data/scenes"):
        main(["scenes"])
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"airborne.yaml": "mine"}


def test_it_needs_neither_torch_nor_open3d():
    code = "import sys; sys.modules.update(torch=None, open3d=None)\n"
    code += "from sparse_nonlocal.cli.copy_config import main; main()"
    subprocess.run([sys.executable, "-c", code, "data/scenes"], check=True)
    assert Path("scenes.yaml").is_file()


@pytest.mark.slow
@pytest.mark.parametrize("experiment", ["lidarhd", "configs/experiment/lidarhd.yaml"])
def test_in_a_checkout_an_edit_in_configs_changes_the_next_run(experiment, tmp_path):
    for name in ("sparse_nonlocal", "configs"):
        shutil.copytree(ROOT / name, name)
    edits = {
        "common": ("device: auto", "device: cpu"),
        "train": ("seed: 0", "seed: 7"),
        "model/unet": ("stem_width: 32", "stem_width: 7"),
        "experiment/lidarhd": ("batch_size: ", "batch_size: 7 # "),
    }
    for name, (old, new) in edits.items():
        path = Path(f"configs/{name}.yaml")
        path.write_text(path.read_text().replace(old, new))
    line = [sys.executable, "-m", "sparse_nonlocal.cli.train", f"config={experiment}", "--cfg", "job"]
    config = yaml.safe_load(subprocess.check_output(line, env=os.environ | {"PYTHONPATH": str(tmp_path)}))
    assert config["device"] == "cpu"
    assert config["seed"] == config["model"]["stem_width"] == config["train"]["batch_size"] == 7
