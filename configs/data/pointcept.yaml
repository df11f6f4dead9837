# Folders of coord.npy and segment*.npy, as Pointcept prepares them. These values suit rooms.
defaults:
  - scenes
  - _self_

name: pointcept
layout: pointcept
voxel_size: 0.04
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
test_fraction: 0.0
