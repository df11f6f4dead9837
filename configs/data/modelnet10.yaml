# ModelNet10's meshes.
defaults:
  - folder
  - _self_

name: modelnet10
