# Point Transformer V3, as published: with no further block unless attention= asks for one.
defaults:
  - _self_
  - override /attention@_global_.attention: none

name: ptv3 # a label for reports; to choose another option, write model=NAME
network: ptv3 # follows from model=
stem_width: 32 # channels of the first convolution, at full resolution
stem_kernel: 5 # the size of the first convolution
stem_depth: 2 # transformer blocks after it
widths: [64, 128, 256, 512] # of each encoder stage, which first halves the resolution
depths: [2, 2, 6, 2] # transformer blocks in each encoder stage
decoder_widths: [256, 128, 64, 64] # of each decoder stage, which first doubles the resolution
decoder_depths: [2, 2, 2, 2] # transformer blocks in each decoder stage
channels_per_head: 16 # of the patch attention; it must divide every width
patch_size: 1024 # voxels that attend to each other
mlp_ratio: 4 # a block's hidden layer is this many times as wide
drop_path: 0.3 # the chance that a voxel skips the attention or the hidden layer, in the deepest blocks
norm_momentum: 0.1 # the share of a batch in each BatchNorm's running statistics
norm_eps: 1.0e-5 # each BatchNorm adds this to the variance
attention_stages: [3, 4] # a further block follows each of these encoder stages, counted from 1
