defaults:
  - common
  - _self_
  - config_file # what config= names
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

engine: builtin # a checkpoint of either engine is exported from this one
precision: fp32 # of the file
checkpoint: null # the best.pt or last.pt to export
output: null # the .onnx file; by default beside the checkpoint
overwrite: false # replace an earlier file
model: null # in place of the checkpoint's own network, as {_target_: CLASS, OPTION: VALUE}

hydra:
  help:
    template: |
      Write a checkpoint's network as one ONNX file, which a stock onnxruntime runs.

        snl-export checkpoint=FILE [key=value ...]

      Example:
        snl-export checkpoint=runs/first/best.pt output=model.onnx

      Keys:

      $CONFIG
