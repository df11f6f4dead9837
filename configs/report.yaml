defaults:
  - common
  - _self_
  - config_file # what config= names
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

runs: null # a folder with finished runs in it, at any depth
split: val # choose on val; look at test once the choice is made
output: null # by default report_SPLIT, in runs, with a number if another report has that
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
