# The 16 classes of the nuScenes-lidarseg challenge.
defaults:
  - scenes
  - _self_

name: nuscenes
layout: nuscenes
voxel_size: 0.1
classes:
  barrier: [1]
  bicycle: [2]
  bus: [3]
  car: [4]
  construction_vehicle: [5]
  motorcycle: [6]
  pedestrian: [7]
  traffic_cone: [8]
  trailer: [9]
  truck: [10]
  driveable_surface: [11]
  other_flat: [12]
  sidewalk: [13]
  terrain: [14]
  manmade: [15]
  vegetation: [16]
ignore: [0]
features: [offset, height, intensity]
height_version: 1 # these scenes have no wide roofs, and this version is quicker
augment:
  - { _target_: sparse_nonlocal.data.transforms.Rotate }
  - { _target_: sparse_nonlocal.data.transforms.Mirror }
  - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.95, high: 1.05 }
max_voxels: 140000
val_fraction: 0.0
test_fraction: 0.0
