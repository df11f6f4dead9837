# After the config of Wu et al. (2024). Not run at full size; docs/models.md lists what differs.
model:
  name: ptv3
  norm_momentum: 0.01
  norm_eps: 1.0e-3
data:
  name: scannet
  voxel_size: 0.02
  features: [red, green, blue]
  augment:
    - { _target_: sparse_nonlocal.data.transforms.DropPoints, fraction: 0.2 }
    - { _target_: sparse_nonlocal.data.transforms.Rotate }
    - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.9, high: 1.1 }
    - { _target_: sparse_nonlocal.data.transforms.Mirror }
    - { _target_: sparse_nonlocal.data.transforms.Jitter, sigma: 0.005 }
    - { _target_: sparse_nonlocal.data.transforms.Elastic, spacing: 0.8, distance: 0.05 }
    - { _target_: sparse_nonlocal.data.transforms.Colour }
  crops_per_scene: 1
  mix: 0.8
  mix_mode: merge
  max_voxels: 1228800 # 102,400 a crop
loss: [cross_entropy, lovasz]
optim:
  name: adamw
  lr: 6.0e-3
  rates: { "**.blocks": 6.0e-4 }
  warmup: 0.05
  curve: one_cycle
  weight_decay: 0.05
  decay_all: true
train:
  epochs: 800
  batch_size: 12
  validate_every: 8
  label_smoothing: 0.0
  class_balance: 0.0
