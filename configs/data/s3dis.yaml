# S3DIS's 13 classes. Validation rooms are drawn from the training areas.
defaults:
  - scenes
  - _self_

name: s3dis
layout: s3dis
voxel_size: 0.04
classes:
  ceiling: [0]
  floor: [1]
  wall: [2]
  beam: [3]
  column: [4]
  window: [5]
  door: [6]
  table: [7]
  chair: [8]
  sofa: [9]
  bookcase: [10]
  board: [11]
  clutter: [12]
ignore: [-1]
features: [offset, height, red, green, blue]
height_version: 1 # these scenes have no wide roofs, and this version is quicker
augment:
  - { _target_: sparse_nonlocal.data.transforms.Rotate }
  - { _target_: sparse_nonlocal.data.transforms.Mirror }
  - { _target_: sparse_nonlocal.data.transforms.Scale }
  - { _target_: sparse_nonlocal.data.transforms.Elastic, spacing: 0.8, distance: 0.05 }
  - { _target_: sparse_nonlocal.data.transforms.Colour }
max_voxels: 240000
splits:
  test: [Area_5]
val_fraction: 0.05
test_fraction: 0.0
