# What every command has.
device: auto # cpu, cuda or cuda:N; auto takes CUDA where there is one
engine: builtin # or minkowski
precision: fp32 # bf16 or fp16 for mixed precision, on the built-in engine
trust_code: false # let a checkpoint name classes from outside this package

hydra:
  output_subdir: null # the commands keep their own files, so Hydra needs no folders
  run:
    dir: .
  sweep:
    subdir: .
