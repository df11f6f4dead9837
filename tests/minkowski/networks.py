"""A user's network. It is only ever imported by a run, which decides what MinkowskiEngine is."""

import MinkowskiEngine as ME
from torch import nn


class Classifier(nn.Module):
    """Returns a plain tensor, whose rows nothing could put in order afterwards."""

    def __init__(self, in_channels, out_channels, region="HYPER_CUBE"):
        super().__init__()
        window = ME.KernelGenerator(3, region_type=getattr(ME.RegionType, region), dimension=3)
        self.body = nn.Sequential(
            ME.MinkowskiConvolution(in_channels, 8, kernel_generator=window, dimension=3),
            ME.MinkowskiReLU(),
            ME.MinkowskiSumPooling(3, kernel_generator=window, dimension=3),
            ME.MinkowskiConvolution(8, 8, 2, 2, dimension=3),
            ME.MinkowskiGlobalMaxPooling(),
        )
        self.final = nn.Linear(8, out_channels)

    def forward(self, x):
        return self.final(self.body(x).F)
