defaults:
  - common
  - _self_
  - config_file # the `defaults` and `hydra` keys of the file of config=
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

engine: builtin # a checkpoint of either engine is exported through the built-in one
precision: fp32 # the precision of the ONNX file
checkpoint: null # the best.pt or last.pt to export
output: null # the .onnx file; by default beside the checkpoint
overwrite: false # replace an earlier file
model: null # a custom network that replaces the checkpoint's, as {_target_: CLASS, OPTION: VALUE}

hydra:
  help:
    template: |
      Write a checkpoint's network as one ONNX file, which a stock onnxruntime runs.

        snl-export checkpoint=FILE [key=value ...]

      Example:
        snl-export checkpoint=runs/first/best.pt output=model.onnx

      Keys:

      $CONFIG
