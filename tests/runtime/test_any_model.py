"""Nothing needs a model to have an `encoder` or a `head`."""

import numpy as np
from torch import nn

from sparse_nonlocal import engine
from sparse_nonlocal.attention import GlobalContext, NonLocal
from sparse_nonlocal.data import Cloud
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.runtime.inspection import attention_weights, input_strides
from sparse_nonlocal.runtime.network import Network, marked_as_block


class Theirs(nn.Module):
    def __init__(self):
        super().__init__()
        down = engine.MinkowskiConvolution(8, 8, kernel_size=2, stride=2, dimension=3)
        self.fine = nn.Sequential(engine.MinkowskiConvolution(4, 8, kernel_size=3, dimension=3), NonLocal(8, 2))
        self.coarse = nn.Sequential(down, marked_as_block(nn.Sequential(GlobalContext(8))))
        self.classes = nn.Linear(8, 3)

    def forward(self, x):
        return self.classes(engine.MinkowskiGlobalAvgPooling()(self.coarse(self.fine(x))).F)


def test_blocks_are_found_by_walking_the_modules():
    model, cloud = Theirs(), Cloud(np.random.default_rng(0).normal(size=(200, 3)))
    network, voxelizer = Network(model, engine.SparseTensor), Voxelizer(0.5, ["xyz"], {})
    assert network.attention_blocks() == {"fine.1": model.fine[1], "coarse.1": model.coarse[1]}
    strides = input_strides(network, voxelizer(cloud))
    assert (strides[model.fine[1]], strides[model.coarse[1]]) == (1, 2)

    inference = Inference(network, voxelizer, nn.Softmax(1))
    assert inference.of_clouds([cloud, cloud]).shape == (2, 3)
    _, one_point_a_voxel = np.unique(voxelizer(cloud).voxel_of_point, return_index=True)
    np.testing.assert_allclose(attention_weights(inference, cloud, 0)["fine.1"][one_point_a_voxel].sum(), 1, rtol=1e-5)
