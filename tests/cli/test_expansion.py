import pytest
import yaml

from tests.commands import refusal, snl


def tower(form):
    """Each of ten keys holds the one before it nine times."""
    return "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {form(i)}\n" for i in range(10))


ENDLESS = {
    "aliases": (tower(lambda i: f"[{', '.join([f'*a{i}'] * 9)}]"), "more than 2,000 values"),
    "merges": (tower(lambda i: f"{{<<: [{', '.join([f'*a{i}'] * 9)}]}}"), "more than 2,000 values"),
    "interpolations": ("# @package _global_\n" + tower(lambda i: f"${{a{i}}}" * 9), "more than 2,000 values"),
    "own alias": ("train: &a {epochs: *a}", "refer to themselves"),
    "mutual interpolations": ("a: {x: '${..b}'}\nb: ['${..a}']", "refer to themselves"),
    "deep": ("a: " + "[" * 40 + "]" * 40, "30 levels deep"),
    "deeper than Python's stack": ("- " * 2000 + "a", "30 levels deep"),
    "wrong tag": ("seed: !!bool 2", "not valid YAML"),
}


@pytest.mark.parametrize("case", ENDLESS)
def test_endless_yaml_is_refused_as_a_file_and_as_an_option(tmp_path, case):
    text, cause = ENDLESS[case]
    (tmp_path / "optim").mkdir()
    (path := tmp_path / "optim/mine.yaml").write_text(text)
    assert cause in refusal("predict", f"config={path}")
    assert cause in refusal("train", "--config-dir", str(tmp_path), "optim=mine")


@pytest.mark.slow
def test_defaults_that_include_themselves_and_deep_settings_are_refused(tmp_path):
    (tmp_path / "mine.yaml").write_text("defaults: [mine]")
    assert "includes itself" in refusal("train", "--config-dir", str(tmp_path), "--config-name", "mine")
    for depth in (100, 2000):
        assert "30 levels deep" in refusal("train", "seed=" + "[" * depth + "]" * depth)


def test_ordinary_aliases_and_interpolations_work(tmp_path, capsys):
    (tmp_path / "data").mkdir()
    text = "defaults: [folder, _self_]\nseed: ${seed}\nval_fraction: &share 0.3\ntest_fraction: *share"
    (tmp_path / "data/mine.yaml").write_text(text)
    snl("train", "--config-dir", str(tmp_path), "data=mine", "seed=5", "--cfg", "job", "--resolve")
    data = yaml.safe_load(capsys.readouterr().out)["data"]
    assert (data["seed"], data["test_fraction"]) == (5, 0.3)
