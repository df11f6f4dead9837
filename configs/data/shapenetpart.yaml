# The 50 parts of ShapeNetPart's 16 categories.
defaults:
  - scenes
  - _self_

name: shapenetpart
layout: shapenetpart
voxel_size: 0.02
up_axis: y
classes:
  airplane_1: [0]
  airplane_2: [1]
  airplane_3: [2]
  airplane_4: [3]
  bag_1: [4]
  bag_2: [5]
  cap_1: [6]
  cap_2: [7]
  car_1: [8]
  car_2: [9]
  car_3: [10]
  car_4: [11]
  chair_1: [12]
  chair_2: [13]
  chair_3: [14]
  chair_4: [15]
  earphone_1: [16]
  earphone_2: [17]
  earphone_3: [18]
  guitar_1: [19]
  guitar_2: [20]
  guitar_3: [21]
  knife_1: [22]
  knife_2: [23]
  lamp_1: [24]
  lamp_2: [25]
  lamp_3: [26]
  lamp_4: [27]
  laptop_1: [28]
  laptop_2: [29]
  motorbike_1: [30]
  motorbike_2: [31]
  motorbike_3: [32]
  motorbike_4: [33]
  motorbike_5: [34]
  motorbike_6: [35]
  mug_1: [36]
  mug_2: [37]
  pistol_1: [38]
  pistol_2: [39]
  pistol_3: [40]
  rocket_1: [41]
  rocket_2: [42]
  rocket_3: [43]
  skateboard_1: [44]
  skateboard_2: [45]
  skateboard_3: [46]
  table_1: [47]
  table_2: [48]
  table_3: [49]
features: [offset, nx, ny, nz]
augment:
  - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.85, high: 1.15, per_axis: true }
max_voxels: 16000
split_by: name # a folder is a category, which every split needs
val_fraction: 0.0
test_fraction: 0.0
