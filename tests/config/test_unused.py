"""A setting that the user gives takes effect, or is refused before any work."""

from pathlib import Path

import pytest
import yaml

from sparse_nonlocal import train
from sparse_nonlocal.config.presets import shipped_options
from sparse_nonlocal.errors import UserError
from tests.commands import curve, on_objects, refusal, snl

SCHEDULE = "optim.schedule={_target_:torch.optim.lr_scheduler.OneCycleLR}"
CHECKPOINT = Path(__file__).parents[1] / "release/runs_f74782a/objects/best.pt"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("loss=focal train.label_smoothing=0.4", "train.label_smoothing=0.4 has no effect with loss=focal"),
        ("loss=focal train.label_smoothing=0.1", "train.label_smoothing=0.1"),
        ("loss=[focal,dice] train={label_smoothing:0.4}", "loss=focal+dice"),
        ("config=modelnet40 loss=focal", "train.label_smoothing=0.2"),
        ("loss=dice train.class_weights={cone:2}", "train.class_weights"),
        ("loss=dice train.class_weights.cone=2", "train.class_weights"),
        ("loss._target_=a.loss train.class_balance=0.5", "train.class_balance"),
        ("config=lidarhd loss=lovasz", "train.class_balance"),
        ("task._target_=a.Task loss=cross_entropy", "loss=cross_entropy has no effect with the task a.Task"),
        ("task._target_=a.Task loss.weight=2", "Leave loss out"),
        ("task._target_=a.Task train.label_smoothing=0.1", "train.label_smoothing"),
        ("task._target_=a.Task train.class_balance=0.5", "train.class_balance"),
        ("task._target_=a.Task train.class_weights={cone:2}", "train.class_weights"),
        (f"{SCHEDULE} optim.warmup=0.3", "optim.warmup"),
        (f"{SCHEDULE} optim.schedule.max_lr=0.1 optim.lr=0.2", "optim.lr"),
        ("optim.schedule_every=epoch", "optim.schedule_every"),
        (f"{SCHEDULE} optim.curve=poly", "optim.curve"),
        ("optim=sgd optim.momentum=0 optim.dampening=0.1", "optim.dampening"),
        ("data=scenes data.mix=0.5 train.batch_size=1", "data.mix_mode=overlay"),
        ("attention.after=encoder.stem model.attention_stages=[1]", "model.attention_stages"),
        ("data=scenes model=minkunet model.attention_stages=[1]", "attention=none"),
        ("data=scenes model=minkunet train.attention_point=5", "train.attention_point"),
        ("config=semantickitti_small model.attention_stages=[1]", "attention=none"),
        ("config=semantickitti_small attention.after=encoder.stem", "attention=none"),
        ("config=modelnet40_best train.patience=5", "train.validate_every"),
        ("train.freeze_norm=true train.sync_norm=true", "train.sync_norm"),
        (f"resume={CHECKPOINT} init_from=other.pt output=run", "init_from"),
        ("-m loss=cross_entropy,focal train.label_smoothing=0.4 output=sweep", "loss=focal"),
        ("loss=focal train.label_smoothing=0.4 --cfg job", "loss=focal"),
        ("hydra.run.dir=run", "output=FOLDER"),
    ],
)
def test_a_setting_without_effect_is_refused(words, cause):
    message = refusal("train", *words.split())
    assert "has no effect" in message
    assert cause in message
    assert not list(Path().iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("model", ["unet", "minkunet", "ptv3"])
@pytest.mark.parametrize("setting", ["dropout=0.2", "bottleneck=true", "head_width=8", "pooled_stages=2"])
def test_a_resnets_setting_is_refused_for_another_network(model, setting):
    assert setting.partition("=")[0] in refusal("train", "data=scenes", f"model={model}", f"model.{setting}")


def test_files_and_keywords_are_held_to_the_same():
    Path("my.yaml").write_text("loss: dice\ntrain: {class_weights: {cone: 2}}")
    assert "train.class_weights" in refusal("train", "config=my.yaml")
    with pytest.raises(UserError, match=r"train\.label_smoothing"):
        train(loss="focal", train={"label_smoothing": 0.4})


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        "loss=focal",
        "task._target_=a.Task",
        SCHEDULE,
        "attention.after=encoder.stem",
        "loss=[cross_entropy,dice] train.label_smoothing=0.4 train.class_balance=0.5",
        "config=modelnet40 loss=focal train.label_smoothing=0",
        "config=lidarhd loss=dice train.class_balance=0",
        "config=modelnet40 attention.after=encoder.stem model.attention_stages=[]",
        "config=modelnet40 attention=none",
        "attention=none attention.after=encoder.stem model.attention_stages=[1]",
        *(f"config={name}" for name in shipped_options("experiment")),
    ],
)
def test_defaults_baselines_and_the_advised_remedies_pass(words):
    snl("train", *words.split(), "--cfg", "job")


@pytest.mark.slow
def test_a_stored_run_with_an_unused_setting_repeats_and_resumes(objects, capsys):
    words = [*on_objects(objects), "loss=focal", "train.epochs=1", "train.log_every=1"]
    snl("train", *words, "output=first")
    config = yaml.safe_load(Path("first/config.yaml").read_text())
    config["train"]["label_smoothing"] = 0.4  # as release 0.1.0 stored it
    Path("old.yaml").write_text(yaml.safe_dump(config))
    capsys.readouterr()
    snl("train", "config=old.yaml", "output=again")
    assert "Not used with these settings: train.label_smoothing." in capsys.readouterr().out
    assert curve("again", "train/loss") == curve("first", "train/loss")

    snl("train", "resume=auto", "train.epochs=2", "output=first")
    snl("train", *words, "train.label_smoothing=0.4", "resume=auto", "train.epochs=2", "output=again")
    assert curve("again", "train/loss") == curve("first", "train/loss")
    assert "has no effect" in refusal("train", "config=old.yaml", "train.label_smoothing=0.3")
