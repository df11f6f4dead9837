defaults:
  - resnet14
  - _self_

name: resnet18
depths: [2, 2, 2, 2]
