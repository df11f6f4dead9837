"""The script that times start-up and crops, at a tiny size."""

import re

import pytest

from scripts import scale


@pytest.mark.slow
def test_it_prints_a_time_for_the_scans_and_for_each_corridor(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SNL_CACHE", str(tmp_path))  # so that the script's own setting is undone
    monkeypatch.setattr("sys.argv", ["scale", str(tmp_path), "22"])
    for name, value in {"REPEATS": 1, "CORRIDOR_POINTS": 20_000, "CROPS": 2}.items():
        monkeypatch.setattr(scale, name, value)
    scale.main()
    timed = re.findall(r"^(.+): [\d.]+ m?s, ", capsys.readouterr().out, re.MULTILINE)
    assert timed == ["22 scans", "east-west", "north-south"]
