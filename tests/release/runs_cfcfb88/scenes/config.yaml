device: cpu
engine: builtin
precision: fp32
trust_code: false
output: null
resume: null
init_from: null
seed: 0
model:
  name: unet
  network: unet
  stem_width: 4
  widths:
  - 4
  - 8
  depths:
  - 0
  - 1
  attention_stages:
  - 2
  bottleneck: false
  dropout: 0.0
  pooled_stages: 1
  head_width: 0
attention:
  name: nonlocal
  block:
    _target_: sparse_nonlocal.attention.NonLocal
    latent: 8
    pairwise: embedded_gaussian
    scaled: false
    key_stride: 1
  after: null
data:
  name: scenes
  kind: scenes
  root: /project/scenes
  voxel_size: 0.5
  features:
  - offset
  - height
  - intensity
  up_axis: z
  bin_fields: null
  field_scale: null
  standardize: []
  augment:
  - _target_: sparse_nonlocal.data.transforms.Rotate
  - _target_: sparse_nonlocal.data.transforms.Mirror
  val_fraction: 0.1
  test_fraction: 0.1
  seed: 0
  suffixes: []
  splits: null
  split_by: name
  skip_bad_files: false
  jobs: null
  layout: folders
  label_field: classification
  classes:
    ground:
    - 2
    roof:
    - 6
  ignore:
  - 7
  other_codes: refuse
  leave_out: []
  colours: null
  unit: auto
  z_unit: auto
  voxel_unit: auto
  max_voxels: 1500
  tile_overlap: 8
  mix: 0.0
loss:
  name: cross_entropy
  weight: 1.0
optim:
  lr: 0.02
  weight_decay: 0.05
  warmup: 0.15
  rates: null
  frozen: []
  schedule: null
  schedule_every: step
  name: adamw
  momentum: 0.9
train:
  epochs: 10
  batch_size: 4
  accumulate: 1
  workers: null
  clip_norm: null
  average_decay: 0.0
  freeze_norm: false
  sync_norm: false
  label_smoothing: 0.1
  class_balance: 0.0
  class_weights: null
  save_minutes: 10.0
  log_every: 1
  validate_every: 10
  attention_point: 0
  patience: null
  compile: false
  overlap: false
  voxelize_on_device: false
