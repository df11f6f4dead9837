# After the training script of Choy et al. (2019). Not run at full size; docs/models.md lists what differs.
model:
  name: minkunet18
  network: minkunet
  depths: [2, 2, 2, 2]
  decoder_widths: [256, 256, 256, 256]
  norm_momentum: 0.02
data:
  name: s3dis
  voxel_size: 0.05
  features: [height, red, green, blue]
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
  epochs: 1800 # about their 60,000 steps
  batch_size: 6
  validate_every: 30
  label_smoothing: 0.0
  class_balance: 0.0
