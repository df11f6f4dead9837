"""An embedding is what the head gets, so the head must turn it into the predictor's own probabilities."""

import numpy as np
import pytest
import torch

from sparse_nonlocal.data import read_cloud
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict import Predictor


@torch.no_grad()
def through_the_head(predictor, embedding):
    return predictor.network.head(torch.from_numpy(embedding)).softmax(-1).numpy()


def test_of_an_object(object_run, objects):
    predictor, path = Predictor(object_run / "best.pt"), next(objects.rglob("*.*"))
    expected = [predictor.classify(path)[name] for name in predictor.classes.values()]
    np.testing.assert_allclose(through_the_head(predictor, predictor.embed(path)), expected, atol=1e-6)
    # The head sees the last stage's mean, and then its maximum.
    np.testing.assert_allclose(predictor.embed(path, "encoder.attention.stage2"), predictor.embed(path)[:16], atol=1e-5)
    with pytest.raises(UserError, match="no module 'neck'"):
        predictor.embed(path, "neck")


def test_of_each_row_of_a_tiled_scene(scene_run, scenes):
    predictor = Predictor(scene_run / "best.pt", data={"max_voxels": 100, "keep_codes": []})
    cloud = read_cloud(next((scenes / "val").iterdir()))
    cloud.points[5] = np.nan
    embedding = predictor.embed(cloud)
    assert np.isnan(embedding).any(1).nonzero()[0].tolist() == [5]
    np.testing.assert_allclose(
        through_the_head(predictor, embedding), predictor.prediction(cloud).probabilities, atol=1e-5
    )
    coarse = predictor.embed(cloud, "encoder.stages.1")
    assert coarse.shape == (len(embedding), 16)
    assert len(np.unique(coarse, axis=0)) < len(np.unique(embedding, axis=0)) / 2
