defaults:
  - common
  - _self_
  - config_file # what config= names
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: null # the best.pt or last.pt to score
split: test # train, val, test or all
output: null # by default eval_SPLIT, beside the checkpoint, with a number if another evaluation has that
overwrite: false # replace the results of another evaluation in output, and any other files of their names
votes: 1 # average the plain cloud and votes - 1 augmented views
batch_size: 32 # objects in one pass
merge: null # join or rename the checkpoint's classes, as {common: [classes]}
errors: false # also write each scene's errors, as a cloud and as a picture
corrected: false # the labels come from snl-predict, and have been corrected since
model: null # in place of the checkpoint's own network, as {_target_: CLASS, OPTION: VALUE}
data: # each is the checkpoint's unless it is set here
  up_axis: null # the axis that points up in these files: x, y, z, -x, -y or -z
  unit: null # of their coordinates: m, cm, mm, ft or us_ft; auto reads it from each file's CRS
  z_unit: null # of their heights, if that differs
  reproject: null # false takes coordinates as they are, even if their CRS is geographic, geocentric or distorted
  allow_coarse: null # use files whose coordinates are rounded too coarsely for the voxel size
  voxel_unit: null # of the training files, if the checkpoint does not record it
  bin_fields: null # the float32 columns of a .bin file, as [x,y,z,red,green,blue]
  text_fields: null # the columns of a text without a header, as [x,y,z,intensity,label]; [] takes x, y, z, column4, ...
  field_scale: null # as {field: factor}
  standardize: null # fields that are brought, file by file, to the training data's mean and deviation
  leave_out: null # codes whose points the network never sees, such as [7,18]
  asprs: null # false if the codes 0, 7, 12 and 18 in classification are not the LAS standard's
  colours: null # as {class: colour}
  label_field: null # the field that holds the labels; '' reads a label file beside each scene
  max_voxels: null # a tile of a scene holds 4 to 16 times this many points; lower it to save memory
  skip_bad_files: null # warn of files that cannot be read, and go on
  layout: null # folders, for files that do not lie as a benchmark's do
  suffixes: null # read only files with these, and an unknown one as text; [] reads all known ones
  splits: null # as {test: [names, patterns or @list.txt]}
  root: null # the folder of the data
  classes: null # another site's codes, as {class: [codes]}
  ignore: null # codes that are not scored
  other_codes: null # refuse or ignore: what to do with codes in neither
  jobs: null # processes that prepare files

hydra:
  help:
    template: |
      Score a checkpoint on labelled data.

        snl-eval checkpoint=FILE [key=value ...]

      Examples:
        snl-eval checkpoint=runs/first/best.pt
        snl-eval checkpoint=runs/first/best.pt split=val votes=8
        snl-eval checkpoint=runs/first/best.pt data.root=new_objects split=all output=scores
        snl-eval checkpoint=runs/lidar/best.pt errors=true 'merge={vegetation:[3,4,5]}'

      Keys:

      $CONFIG
