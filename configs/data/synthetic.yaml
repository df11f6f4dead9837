# Six kinds of generated shapes.
defaults:
  - folder
  - _self_

name: synthetic
kind: synthetic
points: 512
voxel_size: 0.08
val_fraction: 0.25 # of the training shapes; with fewer, luck picks an early epoch for best.pt
