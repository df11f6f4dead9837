import shutil
import subprocess
import sys

import pytest
import yaml

from sparse_nonlocal.config.checking import checked
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.presets import GROUPS, shipped_options
from tests.commands import MODULES, assert_same_weights, finish, metrics, on_objects, refusal, snl, start, stored


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def composed(capsys):
    def compose(*words):
        snl("train", *words, "--cfg", "job")
        return checked(TrainConfig, yaml.safe_load(capsys.readouterr().out))

    return compose


@pytest.mark.slow
def test_every_shipped_choice_composes_and_is_in_the_help(composed, capsys):
    snl("train", "--help")
    help_text = capsys.readouterr().out
    before_choosing = {"task": "classification", "loss": "cross_entropy", "optim": "adamw"}
    for group in GROUPS:
        for name in shipped_options(group):
            if name == "own":  # which a class chooses
                assert getattr(composed(f"{group}._target_=a.B"), group).label == "a.B"
                continue
            config = composed(f"{group}={name}", *(["data=scenes"] if "unet" in name or "ptv3" in name else []))
            assert getattr(config, group).name == (before_choosing[group] if name == "auto" else name)
            assert name in help_text
    for name in shipped_options("experiment"):
        assert composed(f"config={name}").data.name != "synthetic"
        assert name in help_text


def test_the_command_line_wins_over_the_users_file(composed, tmp_path):
    (tmp_path / "my.yaml").write_text(
        "model: resnet18\nattention: {name: multihead, block: {heads: 2}}\nseed: 3\noptim: {lr: 1e-2}\n"
    )
    config = composed("config=my.yaml", "seed=4")
    assert (config.model.depths, config.seed, config.optim.lr) == ([2, 2, 2, 2], 4, 0.01)
    assert (config.attention.block["heads"], config.attention.block["mlp_ratio"]) == (2, 2)
    config = composed("config=my.yaml", "attention=nonlocal", "model=resnet34", "optim=sgd")
    assert "heads" not in config.attention.block
    assert (config.model.name, config.optim.name, config.optim.lr) == ("resnet34", "sgd", 0.1)


@pytest.mark.slow
@pytest.mark.parametrize("experiment", shipped_options("experiment"))
def test_a_chosen_model_is_whole_in_every_shipped_experiment(experiment, composed):
    is_of_objects = experiment.startswith("modelnet")
    model = composed(f"config={experiment}", f"model={'resnet34' if is_of_objects else 'minkunet34c'}").model
    assert (model.widths, model.depths) == ([32, 64, 128, 256], [3, 4, 6, 3] if is_of_objects else [2, 3, 4, 6])


@pytest.mark.slow
@pytest.mark.parametrize(
    "choice", ["optim=sgd", "optim=adamw", "model=resnet14", "model=resnet18", "data=modelnet10", "data=folder"]
)
def test_a_chosen_option_starts_from_its_own_settings(choice, composed):
    group = choice.partition("=")[0]
    expected = dict(composed("config=modelnet40")) | {group: getattr(composed(choice), group)}
    assert dict(composed("config=modelnet40", choice)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("section", "choice"),
    [
        ("model: {depths: [1, 1, 1, 0]}", "model=resnet34"),
        ("model: {name: resnet14, depths: [1, 1, 1, 0]}", "model=resnet34"),
        ("model: {name: resnet34, dropout: 0.1}", "model=resnet34"),
        ("attention: {name: nonlocal, block: {latent: 2}}", "attention=nonlocal"),
        ("attention: {block: {latent: 2}}", "attention=multihead"),
        ("loss: {name: focal, gamma: 1}", "loss=focal"),
        ("loss: [focal, dice]", "loss=focal"),
        ("optim: {lr: 0.002}", "optim._target_=torch.optim.SGD"),
        ("data: {name: folder, voxel_size: 0.3}", "data=folder"),
        ("data: {name: folder, root: parts}", "data=synthetic"),
    ],
)
def test_a_chosen_option_sets_the_files_section_aside(section, choice, composed, tmp_path):
    (tmp_path / "my.yaml").write_text(section)
    assert composed("config=my.yaml", choice) == composed(choice)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("section", "choice", "kept"),
    [
        ("attention: {name: nonlocal, after: [a], block: {latent: 2}}", "attention=multihead", "attention.after=[a]"),
        ("optim: {lr: 0.002, frozen: [a]}", "optim=sgd", "optim.frozen=[a]"),
        ("data: {root: a, voxel_size: 0.3}", "data=folder", "data.root=a data.voxel_size=0.3"),
        ("data: {name: scenes, root: a, ignore: [1], mix: 0.5}", "data=scenes", "data.root=a data.ignore=[1]"),
    ],
)
def test_keys_that_describe_the_users_files_and_network_outlast_a_choice(section, choice, kept, composed, tmp_path):
    (tmp_path / "my.yaml").write_text(section)
    assert composed("config=my.yaml", choice) == composed(choice, *kept.split())


def test_the_runs_log_names_what_was_set_aside(objects, tmp_path):
    (tmp_path / "my.yaml").write_text("optim: {lr: 0.002, warmup: 0.5}\nmodel: resnet18")
    words = [word for word in on_objects(objects) if not word.startswith("optim.")]
    snl("train", "config=my.yaml", *words, "optim=sgd", "model=resnet14", "train.epochs=1", "output=run")
    (line,) = (line for line in (tmp_path / "run/train.log").read_text().splitlines() if "Set aside" in line)
    assert line.endswith(
        "optim=sgd starts from its own settings. Set aside from config=my.yaml: optim.lr, optim.warmup."
    )
    assert stored(tmp_path / "run/last.pt")["config"]["optim"]["lr"] == 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [["data._target_=a.load", "data.kind=scenes"], ["data={_target_:a.load,kind:scenes}"], ["config=my.yaml"]],
)
def test_custom_scenes_start_from_the_defaults_of_scenes(composed, tmp_path, words):
    (tmp_path / "my.yaml").write_text("data: {_target_: a.load, kind: scenes}")
    config, chosen = composed(*words), composed("data=scenes", "data._target_=a.load")
    assert (config.data, config.model) == (chosen.data, chosen.model)
    assert (config.data.max_voxels, config.model.network) == (40000, "unet")


def test_the_options_of_a_custom_class_keep_their_keys(composed, tmp_path):
    (tmp_path / "my.yaml").write_text("data: {_target_: a.load, codes: {1: 2, a.b: 3}, empty: {}}")
    assert composed("config=my.yaml").data.target == {"_target_": "a.load", "codes": {1: 2, "a.b": 3}, "empty": {}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(composed, tmp_path, encoding):
    (tmp_path / "my.yaml").write_text("# réglages\r\nseed: 3\r\n", encoding)
    assert composed("config=my.yaml").seed == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("train:\n  epoch: 3", "no key train.epoch"),
        ("sede: 3", "no key sede"),
        ("seed: 1\nseed: 2", "duplicate key seed"),
        ("train:\n\tepochs: 3", "line 2"),
        ("- seed", "holds a list"),
        ("model: resnet19", "resnet19"),
        ("attention: {name: multihed}", "attention=multihed: choose among"),
        ("data: {name: Scenes}", "data=Scenes: choose among"),
        ("# nothing yet", "no settings"),
        ("seed: ${nothing}", "nothing"),
        ("train: 3", "train"),
    ],
)
def test_a_mistake_in_the_users_file_is_named(tmp_path, text, cause):
    (tmp_path / "my.yaml").write_text(text)
    assert cause in refusal("train", "config=my.yaml")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train.epoch=3", "Did you mean train.epochs?"),
        ("+train.epoch=3", "no key train.epoch"),
        ("attention=nonlocl", "choose among"),
        ("attention.name=multihead", "attention=multihead"),
        ("attention.block.latent=0", "latent"),
        ("+attention.block.latnet=2", "latnet"),
        ("config=absent.yaml", "absent.yaml"),
        ("data.voxel_size=0", "data.voxel_size=0"),
        ("data.voxel_size=1e-9", "unit"),
        ("data.voxel_size=50", "unit"),
        ("data=folder", "data.root"),
        ("data=folder data.root=absent", "no folder"),
        ("data.root=.", "data=folder"),
        ("model=unet", "data=scenes"),
        ("model.attention_stages=[9]", "attention_stages"),
        ("device=cuda:77", "CUDA"),
        ("engine=spconv", "engine"),
        ("device=cpu train.sync_norm=true", "SyncBatchNorm"),
        ("seed=1,2", "--multirun"),
        ("seed=(", "seed=("),
        ("my.yaml", "key=value"),
        ("resume=auto", "output="),
        ("resume=absent.pt", "absent.pt"),
    ],
)
def test_a_mistake_on_the_command_line_is_named_before_any_work(tmp_path, words, cause):
    message = refusal("train", *words.split())
    assert cause in message
    assert len(message) < 400
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_mistake_goes_to_stderr_without_a_traceback():
    process = start("train", "data.voxel_size=0")
    out, errors = process.communicate()
    assert (process.returncode, out) == (1, "")
    assert errors == "error: data.voxel_size=0: Input should be greater than 0.\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["epoch=3.pt", "données/a.pt", "scan (1).pt", "a,b.pt", "2024_01", "it's ${x}.pt", "back\\slash\\"]
)
def test_paths_are_taken_as_typed(object_run, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    shutil.copy(object_run / "best.pt", tmp_path / name)
    snl("eval", f"checkpoint={name}", "output=2024_02")
    assert metrics(tmp_path / "2024_02")["checkpoint"] == str(tmp_path / name)


@pytest.mark.slow
def test_a_runs_config_repeats_the_run(object_run, tmp_path):
    snl("train", f"config={object_run / 'config.yaml'}", "output=again")
    assert_same_weights(object_run, tmp_path / "again")


@pytest.mark.slow
def test_a_sweep_gives_each_job_a_folder(objects, tmp_path):
    snl("train", "-m", *on_objects(objects), "train.epochs=1", "attention=none,nonlocal", "output=sweep")
    assert sorted(path.name for path in (tmp_path / "sweep").iterdir()) == ["attention=none", "attention=nonlocal"]
    assert stored(tmp_path / "sweep/attention=none/best.pt")["config"]["attention"]["name"] == "none"


@pytest.mark.parametrize(
    "command", [name if name == "train" else pytest.param(name, marks=pytest.mark.slow) for name in MODULES]
)
def test_help_has_examples_and_needs_neither_torch_nor_open3d(command):
    code = "import sys; sys.modules.update(torch=None, open3d=None)\n"
    code += f"from sparse_nonlocal.cli.{MODULES[command]} import main; main()"
    out = finish(subprocess.Popen([sys.executable, "-c", code, "--help"], stdout=subprocess.PIPE, text=True))
    assert "Example" in out
    assert ("kind: auto" if command == "inspect" else "device: auto") in out
