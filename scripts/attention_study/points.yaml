# Its shape's class for each point of ModelNet40, without the point's position as a feature.
defaults:
  - override /optim: muon
data:
  _target_: scripts.attention_study.shape_points.load
  per_class: 60
  kind: scenes
  voxel_size: 0.1
  features: [offset, moments]
  augment:
    - { _target_: sparse_nonlocal.data.transforms.Mirror }
    - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.9, high: 1.1 }
  max_voxels: 32000 # so that no shape is cropped
  val_fraction: 0.2
  test_fraction: 0.0
model:
  stem_width: 16
loss: cross_entropy
optim:
  lr: 8.0e-3
train:
  epochs: 30
  validate_every: 3
  batch_size: 16
  label_smoothing: 0.1
  class_balance: 0.0
