# After the MinkUNet baseline of Tang et al. (2020). Not run at full size; docs/models.md lists what differs.
model:
  name: minkunet18
  network: minkunet
  depths: [2, 2, 2, 2]
data:
  name: semantickitti
  voxel_size: 0.05
  features: [height, intensity]
  max_voxels: 1280000 # 80,000 a scan
optim:
  name: sgd
  lr: 0.24
  warmup: 0.007 # their 125 steps
  weight_decay: 1.0e-4
train:
  epochs: 15
  batch_size: 16
  label_smoothing: 0.0
