# Objects in class/file, class/split/file or split/class/file, or PointNet-style HDF5 files.
name: folder # a label for reports; to choose another option, write data=NAME
kind: objects # set by data=NAME
root: null # the folder of the data
voxel_size: auto # the edge of a voxel; objects are normalized to a radius of 1; auto follows from the spacing of the points
normalize: true # false keeps the true size; voxel_size and Shift are then in the files' unit
points: 2048 # an object is subsampled to at most this many points
features: auto # the input features: xyz (a voxel's mean position), offset (that position within the voxel), moments, log_radius (the object's size), or fields of the files; auto adds the measured fields that vary
target_table: null # for task=regression: a CSV file with a column of file names and columns of values; by default the one in root
target_field: null # for task=regression: the column of that table to predict, or a list of columns; by default all that hold numbers
bin_fields: null # the float32 columns of a .bin file, as [x,y,z,red,green,blue]; by default KITTI's
text_fields: null # the columns of a text without a header, as [x,y,z,intensity,label]; by default x, y, z, column4, ...
field_scale: null # factors to multiply fields by, as {field: factor}
standardize: [] # fields that are normalized to mean 0 and standard deviation 1 within each file
up_axis: z # the axis that points up in the files: x, y, z, -x, -y or -z
reproject: true # give the network a local projection of files whose CRS is geographic, geocentric or distorted
augment: auto # data augmentation: a list of transforms, as {_target_: CLASS, OPTION: VALUE}, that are applied in order to each training sample; auto rotates objects unless they face one way
suffixes: [] # read only files with these suffixes, such as [.laz], and an unknown suffix as text; [] reads all known formats
splits: null # the files of each split, as {val: [names, patterns or @list.txt]}; train gets the rest if it is left out; null uses split folders and lists such as test.txt
split_by: auto # which files a random split keeps together: those of one name, one folder or one regex match; auto uses folders if there are enough
val_fraction: 0.1 # the share of each class's training files that is held out for validation, if there is no val split
test_fraction: 0.1 # the share that is held out for testing, if there is no test split
seed: 0 # the random seed of those splits; it is separate from the run's seed, so that runs stay comparable
skip_bad_files: false # skip files that cannot be read, with a warning
jobs: null # the number of processes that prepare files; by default up to one for each core
download: false # fetch ModelNet's meshes into root, with data=modelnet10 or data=modelnet40
url: null # a mirror to download ModelNet from
