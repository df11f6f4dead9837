# The settings that all commands share.
device: auto # cpu, cuda or cuda:N; auto uses CUDA if it is available
engine: builtin # builtin, or minkowski for the real MinkowskiEngine
precision: fp32 # fp32, or bf16 or fp16 for automatic mixed precision (AMP) on the built-in engine; most CPUs compute in fp32 all the same
trust_code: false # allow a checkpoint to import classes from outside this package

hydra:
  output_subdir: null # the commands keep their own files, so Hydra needs no folders
  run:
    dir: .
  sweep:
    subdir: .
