# Scenes in split/file, with a class at each point.
defaults:
  - _self_
  - override /model@_global_.model: unet

name: scenes # a label for reports; to choose another option, write data=NAME
kind: scenes # follows from data=
root: null # the folder of the data
layout: folders # or that of a benchmark; follows from data=
voxel_size: 0.25 # this suits airborne LiDAR in metres; rooms want about 0.04
voxel_unit: auto # of voxel_size: m, cm, mm, ft or us_ft; auto takes the training files' unit
unit: auto # of the files' coordinates; auto reads it from each file's CRS
z_unit: auto # of their heights, if that differs
reproject: true # give the network a local projection of files whose CRS is geographic, geocentric or distorted
allow_coarse: false # use files whose coordinates are rounded too coarsely for voxel_size
label_field: null # the field that holds the labels; null reads a label file beside each scene
classes: null # as {name: [codes]}; by default each code is a class
ignore: [] # codes that are neither learned nor scored
other_codes: refuse # or ignore: what to do with codes in neither classes nor ignore
leave_out: [] # codes whose points the network never sees, like withheld ones; predictions keep them
asprs: true # in LAS classification, 0 and 12 are unlabelled and 7 and 18 are noise, unless classes or ignore name them
keep_codes: auto # an input's codes that predictions keep; auto keeps those without a class, but for 0, 1 and 12
colours: null # as {class: colour}; by default the conventional ones
features: [offset, height] # the position within the voxel, height above the ground, and any fields of the files
height_version: 2 # 2 estimates the terrain over 200 m, and 1 over 102 voxels
bin_fields: null # the float32 columns of a .bin file, as [x,y,z,red,green,blue]; by default KITTI's
text_fields: null # the columns of a text without a header, as [x,y,z,intensity,label]; by default x, y, z, column4, ...
field_scale: null # as {field: factor}
standardize: [] # fields that are brought to mean 0 and deviation 1 within each file
up_axis: z # the axis that points up in the files: x, y, z, -x, -y or -z
augment: # applied in turn to each training sample
  - { _target_: sparse_nonlocal.data.transforms.Rotate }
  - { _target_: sparse_nonlocal.data.transforms.Mirror }
crops_per_scene: null # in each epoch; by default as many as cover the scene
mix: 0.0 # the chance that a crop is mixed with another
mix_mode: merge # two crops of a batch become one, as in Mix3D; overlay adds one of any scene, and cuts the pair to one crop's size
max_voxels: 40000 # in a training batch; a tile in prediction holds 4 to 16 times as many points
tile_overlap: 32 # voxels of context around each tile
suffixes: [] # read only files with these, such as [.laz]; an unknown one is read as text; by default all known ones
splits: null # as {val: [names, patterns or @list.txt]}; without train, that gets the rest; null takes folders, and lists such as test.txt
split_by: auto # what a drawn split keeps together: name (with any suffix), folder, or what a regex matches; auto takes folder if there are enough
val_fraction: 0.1 # of the training files, if there is no val split
test_fraction: 0.1 # likewise, if there is no test split
seed: 0 # of those splits; apart from the run's seed, so that runs stay comparable
skip_bad_files: false # warn of files that cannot be read, and go on
jobs: null # processes that prepare files; by default up to one for each core
