# ModelNet40's meshes, or HDF5 files of it. PointNet's modelnet40_ply_hdf5_2048 needs up_axis=y.
defaults:
  - folder
  - _self_

name: modelnet40
