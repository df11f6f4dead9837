# Airborne LiDAR with the class codes of IGN's LiDAR HD.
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
  ignore: [64]
  other_codes: ignore # water, bridges, artefacts and such
  voxel_size: 0.25
  features: [offset, height, intensity, return_number, number_of_returns]
  augment:
    - { _target_: sparse_nonlocal.data.transforms.Rotate }
    - { _target_: sparse_nonlocal.data.transforms.Mirror }
    # Slight, since heights define the classes of vegetation.
    - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.95, high: 1.05, per_axis: true }
    - { _target_: sparse_nonlocal.data.transforms.DropPoints, fraction: 0.3 }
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
