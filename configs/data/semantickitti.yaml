# SemanticKITTI's 19 classes for single scans. Each is predicted as its first code.
defaults:
  - scenes
  - _self_

name: semantickitti
layout: semantickitti
voxel_size: 0.1
classes:
  car: [10, 252]
  bicycle: [11]
  motorcycle: [15]
  truck: [18, 258]
  other-vehicle: [20, 13, 16, 256, 257, 259]
  person: [30, 254]
  bicyclist: [31, 253]
  motorcyclist: [32, 255]
  road: [40, 60]
  parking: [44]
  sidewalk: [48]
  other-ground: [49]
  building: [50]
  fence: [51]
  vegetation: [70]
  trunk: [71]
  terrain: [72]
  pole: [80]
  traffic-sign: [81]
ignore: [0, 1, 52, 99]
features: [offset, height, intensity]
height_version: 1 # these scenes have no wide roofs, and this version is quicker
augment:
  - { _target_: sparse_nonlocal.data.transforms.Rotate }
  - { _target_: sparse_nonlocal.data.transforms.Mirror }
  - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.95, high: 1.05 }
max_voxels: 320000
val_fraction: 0.0
test_fraction: 0.0
