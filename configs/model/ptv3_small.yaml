defaults:
  - ptv3
  - _self_

name: ptv3_small
stem_kernel: 3
stem_depth: 1
widths: [32, 64, 96, 128]
depths: [1, 1, 2, 1]
decoder_widths: [96, 64, 32, 32]
decoder_depths: [1, 1, 1, 1]
patch_size: 64
mlp_ratio: 2
drop_path: 0.1
