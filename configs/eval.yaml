defaults:
  - common
  - _self_
  - config_file # the `defaults` and `hydra` keys of the file of config=
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: null # the best.pt or last.pt to score, or airborne for the pretrained model
split: test # train, val, test or all
output: null # the folder for the results; by default eval_SPLIT beside the checkpoint, numbered if that is taken
overwrite: false # replace the results of another evaluation in output, and any other files of their names
votes: 1 # test-time augmentation (TTA): average the plain cloud and votes - 1 augmented views
batch_size: 32 # the number of objects in one forward pass
merge: null # join or rename the checkpoint's classes, as {common: [classes]}
errors: false # also write each scene's errors, as a cloud and as a picture
corrected: false # accept labels that snl-predict wrote, because they have been corrected since
model: null # a custom network that replaces the checkpoint's, as {_target_: CLASS, OPTION: VALUE}
data: # a key that is null keeps the checkpoint's value
  up_axis: null # the axis that points up in these files: x, y, z, -x, -y or -z
  unit: null # the unit of the files' coordinates: m, cm, mm, ft or us_ft; auto reads it from each file's CRS
  z_unit: null # the unit of the files' heights, if it differs from unit
  reproject: null # false takes coordinates as they are, even if their CRS is geographic, geocentric or distorted
  allow_coarse: null # use files whose coordinates are rounded too coarsely for the voxel size
  voxel_unit: null # the unit of the training files, if the checkpoint does not record it
  bin_fields: null # the float32 columns of a .bin file, as [x,y,z,red,green,blue]
  text_fields: null # the columns of a text without a header, as [x,y,z,intensity,label]; [] takes x, y, z, column4, ...
  field_scale: null # factors to multiply fields by, as {field: factor}
  standardize: null # fields that are rescaled, in each file, to the training data's mean and standard deviation
  leave_out: null # codes whose points the network never sees, such as [7,18]
  asprs: null # false if the codes 0, 7, 12 and 18 in classification are not the LAS standard's
  colours: null # the colours of the classes, as {class: colour}
  label_field: null # the field that holds the labels; '' reads a label file beside each scene
  instance_field: null # the field that holds the instance ids
  target_table: null # the CSV file with the objects' values; by default the one in root
  max_voxels: null # an inference tile holds 4 to 16 times this many points; lower it to save memory
  skip_bad_files: null # skip files that cannot be read, with a warning
  layout: null # set it to folders for files that are not arranged as the checkpoint's benchmark is
  suffixes: null # read only files with these suffixes, and an unknown suffix as text; [] reads all known formats
  splits: null # the files of each split, as {test: [names, patterns or @list.txt]}
  root: null # the folder of the data
  classes: null # the label codes of these files, if they differ from the training data's, as {class: [codes]}
  site_codes: null # what codes mean in some files or folders, as {pattern: {code: [classes]}}
  ground_tolerance: null # points this close above the labelled ground are not scored, unless they are ground or building
  check_ground: null # take isolated ground off roofs and crowns
  ignore: null # codes that are not scored
  other_codes: null # refuse or ignore codes that are in neither classes nor ignore
  jobs: null # the number of processes that prepare files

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
