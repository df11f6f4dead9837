# Six kinds of generated shapes.
defaults:
  - folder
  - _self_

name: synthetic
kind: synthetic
points: 512
voxel_size: 0.08
val_fraction: 0.25 # the share of the training shapes for validation; with fewer, noise picks an early epoch for best.pt
