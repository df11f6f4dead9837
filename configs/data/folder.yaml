# Objects in class/file, class/split/file or split/class/file, or PointNet-style HDF5 files.
name: folder # a label for reports; to choose another option, write data=NAME
kind: objects # follows from data=
root: null # the folder of the data
voxel_size: 0.05 # objects are normalized to a radius of 1
normalize: true # false keeps the true size; voxel_size and Shift are then in the files' unit
points: 2048 # an object keeps at most this many
features: [xyz, offset] # the mean position, and that within the voxel; also moments, or any fields of the files
bin_fields: null # the float32 columns of a .bin file, as [x,y,z,red,green,blue]; by default KITTI's
text_fields: null # the columns of a text without a header, as [x,y,z,intensity,label]; by default x, y, z, column4, ...
field_scale: null # as {field: factor}
standardize: [] # fields that are brought to mean 0 and deviation 1 within each file
up_axis: z # the axis that points up in the files: x, y, z, -x, -y or -z
reproject: true # give the network a local projection of files whose CRS is geographic, geocentric or distorted
augment: # applied in turn to each training sample
  - { _target_: sparse_nonlocal.data.transforms.Rotate, steps: 4 }
  - { _target_: sparse_nonlocal.data.transforms.Mirror }
  - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.85, high: 1.15, per_axis: true }
  - { _target_: sparse_nonlocal.data.transforms.Shift, distance: 0.1 }
suffixes: [] # read only files with these, such as [.laz]; an unknown one is read as text; by default all known ones
splits: null # as {val: [names, patterns or @list.txt]}; without train, that gets the rest; null takes folders, and lists such as test.txt
split_by: auto # what a drawn split keeps together: name (with any suffix), folder, or what a regex matches; auto takes folder if there are enough
val_fraction: 0.1 # of each class's training files, if there is no val split
test_fraction: 0.1 # likewise, if there is no test split
seed: 0 # of those splits; apart from the run's seed, so that runs stay comparable
skip_bad_files: false # warn of files that cannot be read, and go on
jobs: null # processes that prepare files; by default up to one for each core
download: false # fetch ModelNet's meshes into root, with data=modelnet10 or data=modelnet40
url: null # a mirror to fetch them from
