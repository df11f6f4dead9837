# One variant of ScanObjectNN: a folder with its training and its test HDF5 file.
defaults:
  - folder
  - _self_

name: scanobjectnn
up_axis: y
