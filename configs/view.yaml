defaults:
  - common
  - _self_
  - config_file # the `defaults` and `hydra` keys of the file of config=
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

input: null # the file to show
output: null # the page; by default the input's name with .html, in this folder
overwrite: false # replace an earlier page
max_points: 1000000 # a larger cloud is thinned at random to this many points
checkpoint: null # a best.pt or last.pt, or airborne, whose prediction, confidence, errors and attention are shown too
attention_point: null # the row whose attention is shown; by default one near the middle
votes: 1 # test-time augmentation (TTA): average the plain cloud and votes - 1 augmented views
model: null # a custom network that replaces the checkpoint's, as {_target_: CLASS, OPTION: VALUE}
data: # a key that is null keeps the checkpoint's value; the other data keys of snl-predict work too
  up_axis: null # the axis that points up in the file: x, y, z, -x, -y or -z
  unit: null # the unit of the file's coordinates: m, cm, mm, ft or us_ft; auto reads it from the file's CRS
  z_unit: null # the unit of the file's heights, if it differs from unit
  bin_fields: null # the float32 columns of a .bin file, as [x,y,z,red,green,blue]
  text_fields: null # the columns of a text without a header, as [x,y,z,intensity,label]
  label_field: null # the field that holds the true labels
  colours: null # the colours of the classes, as {class: colour}

hydra:
  help:
    template: |
      Write one interactive 3-D page of a file, which opens in a browser without a network.

        snl-view input=FILE [checkpoint=FILE] [output=page.html] [key=value ...]

      Examples:
        snl-view input=scan.ply
        snl-view input=tile.laz checkpoint=airborne output=tile.html
        snl-view input=tiles/val/a.laz checkpoint=runs/first/best.pt attention_point=1234

      Keys:

      $CONFIG
