"""Networks that run on either engine. Each takes the engine's module as its first argument.

To add one, write its module and `configs/model/NAME.yaml`, and register it in `NETWORKS` in `config/model.py`.
"""

from sparse_nonlocal.models.minkunet import MinkUNet
from sparse_nonlocal.models.ptv3 import PTv3
from sparse_nonlocal.models.resnet import ResNet
from sparse_nonlocal.models.unet import UNet

__all__ = ["MinkUNet", "PTv3", "ResNet", "UNet"]
