# After the nuScenes config of Wu et al. (2024). Not run at full size; docs/models.md lists what differs.
model:
  name: ptv3
  norm_momentum: 0.01
  norm_eps: 1.0e-3
data:
  name: semantickitti
  voxel_size: 0.05
  features: [height, intensity]
  augment:
    - { _target_: sparse_nonlocal.data.transforms.Rotate }
    - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.9, high: 1.1 }
    - { _target_: sparse_nonlocal.data.transforms.Mirror }
    - { _target_: sparse_nonlocal.data.transforms.Jitter, sigma: 0.005 }
  crops_per_scene: 1
  mix: 0.8
  mix_mode: merge
  max_voxels: 1560000 # enough for whole scans
loss: [cross_entropy, lovasz]
optim:
  name: adamw
  lr: 2.0e-3
  rates: { "**.blocks": 2.0e-4 }
  warmup: 0.04
  curve: one_cycle
  weight_decay: 0.005
  decay_all: true
train:
  epochs: 50
  batch_size: 12
  label_smoothing: 0.0
  class_balance: 0.0
