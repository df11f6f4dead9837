# Airborne LiDAR with ASPRS codes, trained to carry over to other sensors and terrain.
data:
  name: scenes
  label_field: classification
  classes:
    unclassified: [1]
    ground: [2]
    low_vegetation: [3]
    medium_vegetation: [4]
    high_vegetation: [5]
    building: [6]
  other_codes: ignore
  leave_out: [7, 18] # low and high noise
  voxel_size: 0.25
  voxel_unit: m
  features: [offset, height, intensity, return_number, number_of_returns]
  standardize: [intensity] # which each sensor measures on its own scale
  augment:
    - { _target_: sparse_nonlocal.data.transforms.Rotate }
    - { _target_: sparse_nonlocal.data.transforms.Mirror }
    - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.95, high: 1.05, per_axis: true }
    - { _target_: sparse_nonlocal.data.transforms.Tilt, slope: 0.7, chance: 0.6 }
    - { _target_: sparse_nonlocal.data.transforms.Thin, keep: 0.06, chance: 0.6 }
    - { _target_: sparse_nonlocal.data.transforms.Gain, field: intensity, factor: 1.5, shift: 0.4 }
  max_voxels: 20000
loss: cross_entropy
optim: adamw
train:
  epochs: 450
  batch_size: 2
  validate_every: 50
  average_decay: 0.995
  class_balance: 0.3
  label_smoothing: 0.0
