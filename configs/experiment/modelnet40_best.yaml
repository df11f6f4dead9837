# The long ModelNet40 recipe: finer voxels, more regularization and averaged weights.
data:
  name: modelnet40
  points: 1024
  val_fraction: 0.05
  voxel_size: 0.08
  features: [xyz, offset, moments]
  augment:
    - { _target_: sparse_nonlocal.data.transforms.Rotate, steps: 4 }
    - { _target_: sparse_nonlocal.data.transforms.Mirror }
    - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.85, high: 1.15, per_axis: true }
    - { _target_: sparse_nonlocal.data.transforms.Shift, distance: 0.08 }
model:
  widths: [48, 96, 160, 512]
  depths: [1, 1, 1, 0]
  dropout: 0.3
  pooled_stages: 3
  attention_stages: [2]
optim:
  lr: 2.0e-3
  warmup: 0.05
train:
  epochs: 50
  batch_size: 32
  label_smoothing: 0.2
  average_decay: 0.998
  validate_every: 10
