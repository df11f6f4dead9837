# The short ModelNet40 recipe.
data:
  name: modelnet40
  points: 1024
  val_fraction: 0.1
  voxel_size: 0.1
  features: [xyz, offset, moments]
  augment: # no rotation: most shapes of a class face one way, and rotating them costs two points of accuracy
    - { _target_: sparse_nonlocal.data.transforms.Mirror }
    - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.9, high: 1.1 }
    - { _target_: sparse_nonlocal.data.transforms.Shift, distance: 0.05 }
model:
  name: resnet14
  widths: [48, 96, 160, 512]
  depths: [1, 1, 1, 0]
  dropout: 0.1
  pooled_stages: 3
  attention_stages: [1, 2]
optim:
  name: adamw
  lr: 2.0e-3
train:
  epochs: 10
  batch_size: 32
  label_smoothing: 0.2
  class_balance: 0.0
  validate_every: 5 # seldom, or the small validation split's noise picks an unfinished epoch
