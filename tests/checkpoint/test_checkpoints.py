"""A checkpoint is data, whoever made it."""

import os
import re
from pathlib import Path

import pytest
import torch

from tests.commands import metrics, on_objects, refusal, snl, stored

GUIDE = Path(__file__).resolve().parents[2] / "docs" / "attention.md"


@pytest.fixture
def altered(object_run, tmp_path):
    def alter(change):
        content = stored(object_run / "last.pt")
        change(content)
        torch.save(content, tmp_path / "altered.pt")
        return tmp_path / "altered.pt"

    return alter


def test_damaged_foreign_and_newer_files_are_told_apart(object_run, altered, tmp_path):
    content = bytearray((object_run / "best.pt").read_bytes())
    (tmp_path / "cut.pt").write_bytes(content[:-100])
    content[content.index(stored(object_run / "best.pt")["model"]["head.weight"].numpy().tobytes())] ^= 1
    (tmp_path / "flipped.pt").write_bytes(content)
    torch.save({"weight": torch.ones(1)}, tmp_path / "foreign.pt")
    for name, cause in {"cut": "damaged", "flipped": "damaged", "foreign": "not a sparse_nonlocal"}.items():
        assert cause in refusal("eval", f"checkpoint={tmp_path / name}.pt")
    assert "upgrade" in refusal("eval", f"checkpoint={altered(lambda c: c.update(format_version=2))}")
    assert "do not fit" in refusal("eval", f"checkpoint={altered(lambda c: c['model'].popitem())}")


def test_pickled_code_is_not_run(altered, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    assert "not a sparse_nonlocal" in refusal("eval", f"checkpoint={altered(lambda c: c.update(x=MakesAFolder()))}")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize("target", ["marker.Block", "sparse_nonlocal.utils.storage.os.getpid"])
@pytest.mark.parametrize("place", ["attention", "augment"])
def test_a_named_class_is_not_even_imported_without_trust(altered, tmp_path, monkeypatch, target, place):
    (tmp_path / "marker.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)

    def name_it(content):
        if place == "attention":
            content["config"]["attention"]["block"] = {"_target_": target}
        else:
            content["config"]["data"]["augment"] = [{"_target_": target}]
        content["config"]["trust_code"] = True

    path, output = altered(name_it), f"output={tmp_path / 'out'}"
    assert "trust_code=true" in refusal("eval", f"checkpoint={path}", "votes=2")
    assert "trust_code=true" in refusal("predict", f"checkpoint={path}", "votes=2", f"input={tmp_path}", output)
    assert "trust_code=true" in refusal("train", f"resume={path}", output)
    assert "trust_code=true" in refusal("train", f"init_from={path}", output)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "trusted"),
    [
        ("attention.block._target_=absent.Block", True),
        ('+attention.block={_target_: "absent.Block"}', True),
        ("attention.name='_target_=absent.Block'", False),
        ("attention.name=absent.Block", False),
    ],
)
def test_a_class_that_the_user_types_needs_no_trust(altered, setting, trusted):
    path = altered(lambda content: content["config"]["attention"].update(block={"_target_": "absent.Block"}))
    assert ("Cannot import" if trusted else "trust_code=true") in refusal("train", f"init_from={path}", setting)


@pytest.mark.slow
def test_a_stored_resolver_stays_text(altered, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "leaked")
    path = altered(lambda content: content["config"]["model"].update(name="${oc.env:PRIVATE}"))
    snl("train", f"resume={path}", f"output={tmp_path / 'first'}")
    snl("train", f"config={tmp_path / 'first/config.yaml'}", "train.epochs=1", f"output={tmp_path / 'second'}")
    assert stored(tmp_path / "second/last.pt")["config"]["model"]["name"] == "${oc.env:PRIVATE}"


@pytest.mark.slow
def test_the_guides_own_block_trains_and_needs_trust_afterwards(objects, tmp_path, monkeypatch):
    section = GUIDE.read_text().partition("## Your own block")[2]
    for language, name in (("python", "my_blocks.py"), ("yaml", "my.yaml")):
        (tmp_path / name).write_text(re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1])
    monkeypatch.syspath_prepend(tmp_path)
    snl("train", f"config={tmp_path / 'my.yaml'}", *on_objects(objects), "train.epochs=1", f"output={tmp_path / 'run'}")
    checkpoint = f"checkpoint={tmp_path / 'run/best.pt'}"
    assert "my_blocks." in refusal("eval", checkpoint)
    snl("eval", checkpoint, "trust_code=true")
    assert metrics(tmp_path / "run/eval_test")["count"] == 9
