# The 20 classes of ScanNet's benchmark, by their NYU40 ids.
defaults:
  - scenes
  - _self_

name: scannet
layout: scannet
voxel_size: 0.04
classes:
  wall: [1]
  floor: [2]
  cabinet: [3]
  bed: [4]
  chair: [5]
  sofa: [6]
  table: [7]
  door: [8]
  window: [9]
  bookshelf: [10]
  picture: [11]
  counter: [12]
  desk: [14]
  curtain: [16]
  refrigerator: [24]
  shower_curtain: [28]
  toilet: [33]
  sink: [34]
  bathtub: [36]
  otherfurniture: [39]
ignore: [0, 13, 15, 17, 18, 19, 20, 21, 22, 23, 25, 26, 27, 29, 30, 31, 32, 35, 37, 38, 40]
other_codes: ignore
features: [offset, height, red, green, blue]
height_version: 1 # these scenes have no wide roofs, and this version is quicker
augment:
  - { _target_: sparse_nonlocal.data.transforms.Rotate }
  - { _target_: sparse_nonlocal.data.transforms.Mirror }
  - { _target_: sparse_nonlocal.data.transforms.Scale }
  - { _target_: sparse_nonlocal.data.transforms.Elastic, spacing: 0.8, distance: 0.05 }
  - { _target_: sparse_nonlocal.data.transforms.Colour }
max_voxels: 240000
val_fraction: 0.0
test_fraction: 0.0
