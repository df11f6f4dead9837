# A few dozen street scans on a CPU. docs/results.md says which choices matter.
data:
  name: semantickitti
  voxel_size: 0.2
  features: [offset, height, moments, intensity, sensor_range, sensor_y, sensor_z]
  augment: # strong, since the network soon overfits so few places
    - { _target_: sparse_nonlocal.data.transforms.Rotate }
    - { _target_: sparse_nonlocal.data.transforms.Mirror }
    - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.8, high: 1.2, per_axis: true }
    - { _target_: sparse_nonlocal.data.transforms.Tilt, slope: 0.08 }
    - { _target_: sparse_nonlocal.data.transforms.Gain, field: intensity, factor: 1.3, shift: 0.2 }
    - { _target_: sparse_nonlocal.data.transforms.Gain, field: sensor_y, factor: 1.3, shift: 0.3 }
    - { _target_: sparse_nonlocal.data.transforms.Gain, field: sensor_z, factor: 1.1, shift: 0.2 }
    - { _target_: sparse_nonlocal.data.transforms.DropPoints, fraction: 0.5 }
  mix: 0.3
  mix_mode: overlay
  max_voxels: 24000
model:
  name: unet
  widths: [32, 48, 64, 96]
attention:
  name: none
loss: [cross_entropy, lovasz]
optim:
  name: muon
  lr: 1.2e-2
  weight_decay: 0.3
train:
  epochs: 66
  batch_size: 8
  class_balance: 0.3
  label_smoothing: 0.1
  average_decay: 0.99
  validate_every: 100 # only at the end, so that sequence 08 chooses no epoch
