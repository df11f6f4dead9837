import numpy as np

from sparse_nonlocal.data import Cloud
from sparse_nonlocal.predict import Predictor, tiling
from tests.toy_data import toy_scene


def test_tiles_shrink_until_full_attention_can_take_them(scene_run, monkeypatch):
    random = np.random.default_rng(0)
    squares = [toy_scene(random, 600) for _ in range(9)]
    points = np.vstack([square + np.array([20 * (i // 3), 20 * (i % 3), 0]) for i, (square, _) in enumerate(squares)])
    cloud, predictor = Cloud(points, {"intensity": np.arange(len(points)) % 100}), Predictor(scene_run / "best.pt")
    sizes = []
    for block in predictor._trained.inference.network.attention_blocks().values():
        block.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0].F)))
    whole = predictor.segment(cloud)
    assert max(sizes) > 800

    sizes.clear()
    monkeypatch.setattr(tiling, "ATTENTION_VOXELS", 300)
    assert (predictor.segment(cloud) == whole).mean() > 0.99
    assert max(sizes) <= 300
