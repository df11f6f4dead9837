defaults:
  - common
  - _self_
  - config_file # the `defaults` and `hydra` keys of the file of config=
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: null # the best.pt or last.pt to predict with, or airborne for the pretrained model
input: null # a file, or a folder of them
output: null # the folder for the results
overwrite: false # replace earlier results; inputs are never replaced
resume: null # auto continues an interrupted output folder, and skips finished files
neighbours: auto # take context from adjacent files: auto for georeferenced tiles that do not overlap, true or false
field: null # the field that gets the prediction; by default data.label_field, or classification
format: null # ply, las or laz; by default LAS and LAZ keep their format, and other scenes give a .labels file
paint: false # colour the points by class, even if they have colours of their own
confidence: false # add the predicted class's probability
entropy: false # add the entropy of the probabilities, in nats
probabilities: false # add every class's probability
height_above_ground: false # add the field HeightAboveGround, the height above the predicted terrain in the unit of the file
label_next: 0 # list this many places (at most 1000) whose labels would teach the model most, in snl-label-next.csv
votes: 1 # test-time augmentation (TTA): average the plain cloud and votes - 1 augmented views
attention_point: null # also write PLY files with the attention map of this row of each input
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
  leave_out: null # codes whose points the network never sees, such as [7,18]; they come back unchanged
  keep_codes: null # input codes that are left unchanged; auto keeps codes without a class, except 0, 1 and 12; [] keeps none
  asprs: null # set it to false if the codes in classification are not the LAS standard's; no code is then kept or written for noise
  check_ground: null # take isolated ground off roofs and crowns, and mark what lies far below the ground as noise
  vegetation_heights: null # the heights at which medium and high vegetation begin, as [0.5,2], in the model's unit; [] does not split it
  colours: null # the colours of the classes, as {class: colour}
  label_field: null # the field that holds the input's codes
  max_voxels: null # an inference tile holds 4 to 16 times this many points; lower it to save memory
  skip_bad_files: null # skip files that cannot be read, with a warning
  layout: null # set it to folders to treat a benchmark's scenes like any other files
  suffixes: null # read only files with these suffixes, and an unknown suffix as text; by default all known formats and those of the run

hydra:
  help:
    template: |
      Label new files with a checkpoint.

        snl-predict checkpoint=FILE input=FILE_OR_FOLDER output=FOLDER [key=value ...]

      Objects give predictions.csv. LAS and LAZ scenes come back under their own names, and
      other scenes give a .labels file with one code for each row, or a PLY if more is asked for.

      Examples:
        snl-predict checkpoint=airborne input=tiles output=labelled   (the pretrained model for airborne LiDAR)
        snl-predict checkpoint=runs/first/best.pt input=new_objects output=labelled
        snl-predict checkpoint=runs/lidar/best.pt input=tile.laz output=labelled
        snl-predict checkpoint=runs/lidar/best.pt input=survey output=labelled resume=auto
        snl-predict checkpoint=runs/first/best.pt input=chair.ply output=seen attention_point=0

      Keys:

      $CONFIG
