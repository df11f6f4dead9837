"""What snl-view refuses, and how it stores numbers."""

import numpy as np
import pytest

from sparse_nonlocal.view.page import _narrowed
from tests.commands import refusal, snl

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("values", "size"),
    [
        (RANDOM.integers(0, 10**6, 100) * 0.001 + 6_543_210.12345, 4),
        (RANDOM.integers(0, 1000, 100) * 0.01, 2),
        (RANDOM.random(100, np.float32).astype(float), 4),
        (np.array([1.5, np.nan, np.inf]), 4),
        (RANDOM.random(100) * 1000 + 6_543_210, 8),
        (np.array([0, 1e300]), 8),
        (np.array([-(2**40), 2**40 + 1]), 8),
    ],
)
def test_numbers_are_stored_narrowly_and_whole(values, size):
    stored, origin, divisor = _narrowed(values)
    np.testing.assert_allclose(origin + stored.astype(float) / divisor, values, rtol=1e-15, atol=1e-14)
    assert stored.itemsize == size


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["output=a.xyz", "overwrite=true"], "must name a file that ends in .html"),
        (["input=."], "is a folder"),
        (["input=b.xyz"], "input: there is no file or folder"),
        (["attention_point=0"], "no effect without a checkpoint"),
        (["checkpoint=airborne", "max_points=0"], "max_points"),
        (["data.up_axis=w"], "data.up_axis"),
        (["data.voxel_size=1"], "data.voxel_size"),
        (["data.label_field=kind"], "no field `kind`"),
    ],
)
def test_mistakes_are_refused_and_write_nothing(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.xyz").write_text("1 2 3\n")
    assert message in refusal("view", "input=a.xyz", *words)
    assert [path.name for path in tmp_path.iterdir()] == ["a.xyz"]


def test_a_page_is_named_after_its_file_and_replaced_only_on_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.xyz").write_text("1 2 3\n")
    (page := tmp_path / "a.html").write_text("mine")
    assert "overwrite=true" in refusal("view", "input=a.xyz")
    assert page.read_text() == "mine"
    snl("view", "input=a.xyz", "overwrite=true")
    assert "<title>a.xyz</title>" in page.read_text()
    assert str(tmp_path) not in page.read_text()
