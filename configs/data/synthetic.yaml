# Six kinds of generated shapes.
defaults:
  - folder
  - _self_

name: synthetic
kind: synthetic
points: 512
voxel_size: 0.08
features: [xyz, offset]
augment:
  - { _target_: sparse_nonlocal.data.transforms.Rotate, steps: 4 }
  - { _target_: sparse_nonlocal.data.transforms.Mirror }
  - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.85, high: 1.15, per_axis: true }
  - { _target_: sparse_nonlocal.data.transforms.Shift, distance: 0.1 }
val_fraction: 0.25 # the share of the training shapes for validation; with fewer, noise picks an early epoch for best.pt
