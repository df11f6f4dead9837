# The long ModelNet40 recipe. docs/results.md says which choices matter.
data:
  name: modelnet40
  points: 1024
  val_fraction: 0.02
  voxel_size: 0.07
  features: [xyz, offset, moments]
  augment:
    - { _target_: sparse_nonlocal.data.transforms.Mirror }
    - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.8, high: 1.2, per_axis: true }
    - { _target_: sparse_nonlocal.data.transforms.Shift, distance: 0.08 }
model:
  name: resnet14
  widths: [64, 128, 192, 512]
  depths: [1, 1, 1, 0]
  dropout: 0.4
  pooled_stages: 3
  head_width: 512
  attention_stages: [2]
optim:
  name: adamw
  lr: 2.0e-3
  warmup: 0.05
  weight_decay: 0.2
train:
  epochs: 40
  batch_size: 32
  label_smoothing: 0.2
  class_balance: 0.25
  average_decay: 0.998
  validate_every: 100 # only at the end: so few shapes cannot choose an epoch
