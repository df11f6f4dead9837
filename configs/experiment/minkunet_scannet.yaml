# After the training script of Choy et al. (2019). Not run at full size; docs/models.md lists what differs.
model: minkunet34c
data:
  name: scannet
  voxel_size: 0.02
  features: [red, green, blue]
  max_voxels: 1200000
optim:
  name: sgd
  lr: 0.1
  warmup: 0.0
  weight_decay: 1.0e-4
train:
  epochs: 900 # their 120,000 steps
  batch_size: 9
  validate_every: 10
  label_smoothing: 0.0
