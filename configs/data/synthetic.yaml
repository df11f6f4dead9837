# Six kinds of generated shapes.
defaults:
  - folder
  - _self_

name: synthetic
kind: synthetic
points: 512
voxel_size: 0.08
