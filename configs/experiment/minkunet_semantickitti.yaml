# After the MinkUNet baseline of Tang et al. (2020). Not run at full size; docs/models.md lists what differs.
model:
  name: minkunet18
  network: minkunet
  depths: [2, 2, 2, 2]
data:
  name: semantickitti
  voxel_size: 0.05
  features: [height, intensity]
  crops_per_scene: 1
  max_voxels: 2080000 # enough for whole scans
loss: cross_entropy
optim:
  name: sgd
  lr: 0.24
  warmup: 0.007 # their 125 steps
  weight_decay: 1.0e-4
  decay_all: true
train:
  epochs: 15
  batch_size: 16
  label_smoothing: 0.0
  class_balance: 0.0
