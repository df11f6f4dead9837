defaults:
  - resnet14
  - _self_

name: resnet50
depths: [3, 4, 6, 3]
bottleneck: true
