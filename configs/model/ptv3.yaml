# Point Transformer V3, as published: with no further block unless attention= asks for one.
defaults:
  - _self_
  - override /attention@_global_.attention: none

name: ptv3 # a label for reports; to choose another option, write model=NAME
network: ptv3 # the architecture; set by model=NAME
stem_width: 32 # channels of the first convolution, at full resolution
stem_kernel: 5 # the kernel size of the first convolution
stem_depth: 2 # the number of transformer blocks at full resolution
widths: [64, 128, 256, 512] # the channels of each encoder stage, which first halves the resolution
depths: [2, 2, 6, 2] # transformer blocks in each encoder stage
decoder_widths: [256, 128, 64, 64] # the channels of each decoder stage, which first doubles the resolution
decoder_depths: [2, 2, 2, 2] # transformer blocks in each decoder stage
channels_per_head: 16 # the channels of one attention head; it must divide every width
patch_size: 1024 # the number of voxels in a patch, which attend to each other
mlp_ratio: 4 # the MLP's hidden layer is this many times as wide as the block
drop_path: 0.3 # the stochastic depth rate of the deepest blocks
norm_momentum: 0.1 # BatchNorm's momentum: the share of each batch in the running statistics
norm_eps: 1.0e-5 # BatchNorm's epsilon, which is added to the variance
as_pointcept: false # follow the authors' code in the details that their weights need; init_from sets it for those
attention_stages: [3, 4] # an attention block follows each of these encoder stages, counted from 1
