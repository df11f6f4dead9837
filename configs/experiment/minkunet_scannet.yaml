# After the training script of Choy et al. (2019). Not run at full size; docs/models.md lists what differs.
model:
  name: minkunet34c
  norm_momentum: 0.02
data:
  name: scannet
  voxel_size: 0.02
  features: [red, green, blue]
  crops_per_scene: 1
  max_voxels: 1200000
loss: cross_entropy
optim:
  name: sgd
  lr: 0.1
  warmup: 0.0
  curve: poly
  dampening: 0.1
  weight_decay: 1.0e-4
  decay_all: true
train:
  epochs: 900 # their 120,000 steps
  batch_size: 9
  validate_every: 10
  label_smoothing: 0.0
  class_balance: 0.0
