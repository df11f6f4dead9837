# The training of checkpoint=airborne, on the sites that docs/airborne-model.md lists.
defaults:
  - override /optim: muon
  - override /attention: none
data:
  name: scenes
  label_field: classification
  classes:
    other: [1]
    ground: [2]
    vegetation: [5, 4, 3]
    building: [6]
  site_codes: # The model has no class for water (9), which counts as ground, or for bridges (17, 26).
    fr_*: { 9: ground, 17: other, 64: [other, building], 65: [], 67: [building, other] }
    fr_0792_6272_village: { 1: [vegetation, other] }
    nl_*: { 1: [vegetation, other], 9: ground, 26: [other, building] }
    es_sevilla: { 1: [], 3: [vegetation, other, ground], 4: [vegetation, other, building], 5: [vegetation, other, building] }
    us_neon_osbs: { 1: [vegetation, other] }
    # The validation sites. Some have no code for buildings.
    val: { 0: [vegetation, other, building], 1: [vegetation, other, building] }
    fi_helsinki: { 3: [vegetation, other, building] }
    de_golm: { 3: [vegetation, other], 4: [vegetation, other, building] }
    fr_chablais: { 15: vegetation }
    nl_delft_south: { 1: [vegetation, other] }
  other_codes: ignore
  leave_out: [66] # IGN's synthetic points
  ground_tolerance: 0.15
  check_ground: true
  vegetation_heights: [0.5, 2.0]
  site_balance: 0.5
  splits:
    train: [train]
    val: [af_mountain, ca_quebec_slope, de_golm, fi_helsinki, fr_chablais, it_dolomites, nl_delft_south, nz_wellington, us_nebraska, us_new_mexico] # the files of us_hawaii would have to be joined
    test: [ch_zurich, de_isprs_*]
  voxel_size: 0.5
  voxel_unit: m
  features: [offset, moments, height, relief, intensity, return_number, number_of_returns]
  optional_fields: [intensity, return_number, number_of_returns]
  standardize: [intensity]
  augment:
    - { _target_: sparse_nonlocal.data.transforms.Thin, keep: 0.02, density: 0.15, chance: 0.6 }
    - { _target_: sparse_nonlocal.data.transforms.Rotate }
    - { _target_: sparse_nonlocal.data.transforms.Mirror }
    - { _target_: sparse_nonlocal.data.transforms.Scale, low: 0.8, high: 1.25, per_axis: true }
    - { _target_: sparse_nonlocal.data.landscapes.DenseCanopy, chance: 0.3 }
    - { _target_: sparse_nonlocal.data.landscapes.WideRoof, chance: 0.2 }
    - { _target_: sparse_nonlocal.data.landscapes.Storeys, chance: 0.4 }
    - { _target_: sparse_nonlocal.data.landscapes.Bridge, chance: 0.1 }
    - { _target_: sparse_nonlocal.data.landscapes.Hills, chance: 0.55, slope: 0.65 }
    - { _target_: sparse_nonlocal.data.landscapes.Cliff, chance: 0.25 }
    - { _target_: sparse_nonlocal.data.landscapes.Terraces, chance: 0.12 }
    - { _target_: sparse_nonlocal.data.landscapes.Quarry, chance: 0.08 }
    - { _target_: sparse_nonlocal.data.landscapes.Embankment, chance: 0.2 }
    - { _target_: sparse_nonlocal.data.transforms.Tilt, slope: 0.9, chance: 0.2 }
    - { _target_: sparse_nonlocal.data.transforms.RangeNoise, sigma: 0.1, chance: 0.4 }
    - { _target_: sparse_nonlocal.data.landscapes.LowNoise, chance: 0.2 }
    - { _target_: sparse_nonlocal.data.transforms.Gain, field: intensity, factor: 1.5, shift: 0.5 }
    - { _target_: sparse_nonlocal.data.transforms.DropFields, fields: [intensity], chance: 0.5 }
    - { _target_: sparse_nonlocal.data.transforms.DropFields, fields: [number_of_returns], chance: 0.05 }
    - { _target_: sparse_nonlocal.data.transforms.DropFields, fields: [intensity, return_number, number_of_returns], chance: 0.35 }
  max_voxels: 20000
  tile_overlap: 16 # The height and relief features already tell of the land further away.
model:
  stem_width: 32
  widths: [32, 48, 64, 64, 64]
  depths: [1, 1, 1, 1, 1]
loss: cross_entropy
train:
  epochs: 96
  batch_size: 2
  validate_every: 96 # only at the end, since the sites have too few sure labels of "other" for mIoU to choose an epoch
  average_decay: 0.995
  label_smoothing: 0.0
  class_balance: 0.0
  class_weights: { other: 3, building: 2 } # Without them, cars are taken for bushes, and more roofs for ground.
