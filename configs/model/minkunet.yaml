# MinkUNet34C, as published: with no attention block unless attention= asks for one.
defaults:
  - _self_
  - override /attention@_global_.attention: none

name: minkunet # a label for reports; to choose another option, write model=NAME
network: minkunet # the architecture; set by model=NAME
stem_width: 32 # channels of the first convolution, at full resolution
stem_kernel: 5 # the kernel size of the first convolution
widths: [32, 64, 128, 256] # the channels of each encoder stage, which first halves the resolution
depths: [2, 3, 4, 6] # residual blocks in each encoder stage
decoder_widths: [256, 128, 96, 96] # the channels of each decoder stage, which first doubles the resolution
decoder_depths: [2, 2, 2, 2] # residual blocks in each decoder stage
skip_first_channel: false # leave out the input's channel of ones, for weights that were trained without it
norm_momentum: 0.1 # BatchNorm's momentum: the share of each batch in the running statistics
norm_eps: 1.0e-5 # BatchNorm's epsilon, which is added to the variance
attention_stages: [3, 4] # an attention block follows each of these encoder stages, counted from 1
