# Scenes, arranged as split/file, with a class, an instance or values at each point.
defaults:
  - _self_
  - override /model@_global_.model: unet

name: scenes # a label for reports; to choose another option, write data=NAME
kind: scenes # set by data=NAME
root: null # the folder of the data
layout: folders # how the files are arranged: folders, or a benchmark's layout; set by data=NAME
voxel_size: auto # the edge of a voxel; auto follows from the spacing of the points and the extent of the scenes
voxel_unit: auto # the unit of voxel_size: m, cm, mm, ft or us_ft; auto uses the training files' unit
unit: auto # the unit of the files' coordinates; auto reads it from each file's CRS
z_unit: auto # the unit of the files' heights, if it differs from unit
reproject: true # give the network a local projection of files whose CRS is geographic, geocentric or distorted
allow_coarse: false # use files whose coordinates are rounded too coarsely for voxel_size
label_field: auto # the field that holds the labels; null reads a label file beside each scene; auto looks for either
instance_field: null # for task=instances: the field that holds each point's instance id, in which 0 means no instance
target_field: null # for task=regression: the field that holds the values to predict, or a list of fields
classes: null # the label codes of each class, as {name: [codes]}; by default each code is a class
site_codes: null # what codes mean in some files or folders, as {pattern: {code: [classes]}}; a code may be any of several classes, or none
site_balance: 0.0 # how evenly crops are drawn from the folders, from 0 (by their size) to 1 (equally)
ground_tolerance: 0.0 # points this close above the labelled ground are neither learned nor scored, unless they are ground or building
ignore: [] # codes that are neither learned nor scored
other_codes: refuse # refuse or ignore codes that are in neither classes nor ignore
leave_out: [] # codes whose points are hidden from the network; predictions keep these codes
asprs: true # in LAS classification, 0 and 12 are unlabelled and 7 and 18 are noise, unless classes or ignore name them
keep_codes: auto # input codes that predictions leave unchanged; auto keeps codes without a class, except 0, 1 and 12
check_ground: false # after the network, take isolated ground off roofs and crowns, and mark what lies far below the ground as noise
vegetation_heights: [] # predictions split a class with the codes 3, 4 and 5 at these two heights above the predicted ground
colours: null # the colours of the classes, as {class: colour}; by default the conventional ones
features: auto # the input features: offset (the position within the voxel), height (above the ground), relief (heights above the lowest points at seven scales), or fields of the files; auto adds the measured fields that vary
optional_fields: auto # fields among the features that a file may lack; one that is the same everywhere counts as missing; auto lists those that features=auto adds
height_version: 2 # how height estimates the terrain: 2 uses a window of 200 m, and 1 a window of 102 voxels
bin_fields: null # the float32 columns of a .bin file, as [x,y,z,red,green,blue]; by default KITTI's
text_fields: null # the columns of a text without a header, as [x,y,z,intensity,label]; by default x, y, z, column4, ...
field_scale: null # factors to multiply fields by, as {field: factor}
standardize: [] # fields that are normalized to mean 0 and standard deviation 1 within each file
up_axis: z # the axis that points up in the files: x, y, z, -x, -y or -z
augment: auto # data augmentation: a list of transforms, as {_target_: CLASS, OPTION: VALUE}, that are applied in order to each training sample; auto suits the kind of scene
crop_at_labels: true # draw crops where the labels are, and none from a scene without labels
label_fraction: 1.0 # for experiments: keep only this random share of the training split's labels, drawn with data.seed
crops_per_scene: null # the number of crops of each scene in an epoch; by default as many as cover the scene
mix: 0.0 # Mix3D augmentation: the probability that a crop is mixed with another
mix_mode: merge # merge joins two crops of a batch, as in Mix3D; overlay adds a crop of any scene, and cuts the pair to the size of one
max_voxels: auto # the number of voxels in a training batch; an inference tile holds 4 to 16 times as many points; auto gives each crop enough context
tile_overlap: 32 # the margin of context around each inference tile, in voxels
suffixes: [] # read only files with these suffixes, such as [.laz], and an unknown suffix as text; [] reads all known formats
splits: null # the files of each split, as {val: [names, patterns or @list.txt]}; train gets the rest if it is left out; null uses split folders and lists such as test.txt
split_by: auto # which files a random split keeps together: those of one name, one folder or one regex match; auto uses folders if there are enough
val_fraction: 0.1 # the share of the training files that is held out for validation, if there is no val split
test_fraction: 0.1 # the share that is held out for testing, if there is no test split
seed: 0 # the random seed of those splits; it is separate from the run's seed, so that runs stay comparable
skip_bad_files: false # skip files that cannot be read, with a warning
jobs: null # the number of processes that prepare files; by default up to one for each core
