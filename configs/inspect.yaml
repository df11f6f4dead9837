defaults:
  - _self_
  - config_file # the `defaults` and `hydra` keys of the file of config=
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

input: null # a file, or a folder of them
output: null # a YAML file to write for snl-train config=FILE, with each setting and its reason
overwrite: false # replace an earlier file
kind: auto # scenes have a class at each point, and objects one for each file; auto also recognizes benchmarks
data: # a key that is set is followed, and goes into the output; the other data keys of snl-train work too
  label_field: null # the field that holds the labels, if there is a doubt
  voxel_size: null # the edge of a voxel, if you know which you want
  up_axis: null # the axis that points up in the files: x, y, z, -x, -y or -z
  unit: null # the unit of the files' coordinates: m, cm, mm, ft or us_ft; by default that of each file's CRS
  bin_fields: null # the float32 columns of a .bin file, as [x,y,z,red,green,blue]
  text_fields: null # the columns of a text without a header, as [x,y,z,intensity,label]
  suffixes: null # read only files with these suffixes, and an unknown suffix as text
  splits: null # the files of each split, as {val: [names, patterns or @list.txt]}

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    subdir: .
  help:
    template: |
      Describe a file or a folder of point clouds, and the settings that snl-train would choose for it.

        snl-inspect input=FILE_OR_FOLDER [output=my.yaml] [key=value ...]

      Examples:
        snl-inspect input=tile.laz
        snl-inspect input=my_scans output=my.yaml    (then snl-train config=my.yaml)
        snl-inspect input=my_scans 'data.text_fields=[x,y,z,intensity,label]'

      Keys:

      $CONFIG
