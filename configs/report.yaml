defaults:
  - common
  - _self_
  - config_file # the `defaults` and `hydra` keys of the file of config=
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

runs: null # a folder with finished runs in it, at any depth
split: val # val or test; choose settings on val, and look at test only afterwards
output: null # the folder for the report; by default report_SPLIT in runs, numbered if that is taken
overwrite: false # replace another report in output, and any other files of its names
baseline: null # the settings to compare with, as optim.lr=0.001,model=unet; by default attention=none, or the first row
data:
  root: null # the folder of the data; by default each checkpoint's

hydra:
  help:
    template: |
      Compare finished runs: scores over seeds, differences from a baseline, and costs.

        snl-report runs=FOLDER [key=value ...]

      Example:
        snl-train --multirun attention=none,nonlocal seed=0,1,2 output=runs/sweep
        snl-report runs=runs/sweep

      Keys:

      $CONFIG
