device: cpu
engine: builtin
precision: fp32
trust_code: false
output: null
resume: null
init_from: null
seed: 0
model:
  name: resnet14
  network: resnet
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
  dropout: 0.3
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
  name: folder
  kind: objects
  root: /project/objects
  voxel_size: 0.2
  features:
  - xyz
  - offset
  up_axis: z
  bin_fields: null
  field_scale: null
  standardize: []
  augment:
  - _target_: sparse_nonlocal.data.transforms.Rotate
    steps: 4
  - _target_: sparse_nonlocal.data.transforms.Mirror
  - _target_: sparse_nonlocal.data.transforms.Scale
    low: 0.85
    high: 1.15
    per_axis: true
  - _target_: sparse_nonlocal.data.transforms.Shift
    distance: 0.1
  val_fraction: 0.1
  test_fraction: 0.1
  seed: 0
  suffixes: []
  splits: null
  split_by: name
  skip_bad_files: false
  jobs: null
  points: 2048
  normalize: true
  download: false
  url: null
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
  batch_size: 5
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
