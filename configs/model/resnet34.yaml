defaults:
  - resnet14
  - _self_

name: resnet34
depths: [3, 4, 6, 3]
