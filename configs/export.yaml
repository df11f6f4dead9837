defaults:
  - common
  - _self_
  - config_file # the `defaults` and `hydra` keys of the file of config=
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

engine: builtin # a checkpoint of either engine is exported through the built-in one
precision: fp32 # the precision of the ONNX file
checkpoint: null # the best.pt or last.pt to export, or airborne for the pretrained model
output: null # an .onnx file, by default beside the checkpoint; or a .pt file, for a checkpoint to share
overwrite: false # replace an earlier file
model: null # a custom network that replaces the checkpoint's, as {_target_: CLASS, OPTION: VALUE}

hydra:
  help:
    template: |
      Write a checkpoint's network as one ONNX file, which a stock onnxruntime runs.
      Or write a checkpoint to share, without the optimizer's state and without paths.

        snl-export checkpoint=FILE [key=value ...]

      Examples:
        snl-export checkpoint=runs/first/best.pt output=model.onnx
        snl-export checkpoint=runs/first/best.pt output=shared.pt

      Keys:

      $CONFIG
