"""A network gets the same kind of input in prediction as in training, whatever the files."""

import tracemalloc

import h5py
import numpy as np
import pytest
import trimesh

from sparse_nonlocal.checkpoint.trained import open_trained
from sparse_nonlocal.config.commands import Runtime
from sparse_nonlocal.data import Cloud
from tests.commands import on_objects, snl
from tests.toy_data import load, reader

SHAPES = [trimesh.creation.icosphere(3), trimesh.creation.box()]


@pytest.mark.slow
@pytest.mark.parametrize("points", [2048, 600], ids=["fewer_than_asked", "more_than_asked"])
def test_a_mesh_is_prepared_as_the_hdf5_points_were(tmp_path, points):
    samples = np.array([trimesh.sample.sample_surface(SHAPES[i % 2], 1024, seed=i)[0] for i in range(20)])
    with h5py.File(tmp_path / "train.h5", "w") as file:
        file["data"], file["label"] = samples, np.arange(20) % 2
    words = [*on_objects(tmp_path), "data.voxel_size=0.1", f"data.points={points}", "train.epochs=1"]
    snl("train", *words, f"output={tmp_path / 'run'}")
    trained = open_trained(tmp_path / "run/best.pt", Runtime(device="cpu", engine="builtin", precision="fp32"), {})
    runner, voxelizer = reader(trained.dataset), trained.inference.voxelizer
    spheres = {item.name: e.cloud for item, e in trained.dataset.prepare(["train"]).examples.items() if e.label == 0}
    in_training = [len(voxelizer(cloud).cells) for cloud in spheres.values()]

    SHAPES[0].export(tmp_path / "sphere.off")
    dense = Cloud(np.array(trimesh.sample.sample_surface(SHAPES[0], 20_000, seed=0)[0]))
    for cloud in (runner.read(tmp_path / "sphere.off"), dense.select(dense.points[:, 2].argsort())):
        prepared = runner.prepare_cloud(cloud).cloud
        assert len(prepared.points) == min(points, 1024)
        assert len(voxelizer(prepared).cells) == pytest.approx(np.mean(in_training), abs=3 * np.std(in_training))

    name, seen = next(iter(spheres.items()))
    np.testing.assert_array_equal(
        runner.prepare_cloud(Cloud(samples[int(name.split(":")[1])])).cloud.points, seen.points
    )


def test_only_so_many_objects_stay_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("sparse_nonlocal.data.datasets.objects.KEPT_POINTS", 5 * 2048)
    (tmp_path / "a").mkdir()
    for number, points in enumerate(np.random.default_rng(0).random((30, 2048, 3))):
        np.save(tmp_path / f"a/{number}", points)
    examples = load("folder", tmp_path).examples.values()
    tracemalloc.start()
    sizes = [example.cloud.points.nbytes for example in examples]
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sum(sizes[:5]) < held < sum(sizes[:10])
