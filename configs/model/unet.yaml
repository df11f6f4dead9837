name: unet # a label for reports; to choose another option, write model=NAME
network: unet # the architecture; set by model=NAME
stem_width: 32 # channels of the first convolution, at full resolution
widths: [32, 64, 96, 128] # the channels of each encoder stage, which first halves the resolution
depths: [1, 1, 1, 1] # residual blocks in each stage
bottleneck: false # only a ResNet can change this
dropout: 0.0 # only a ResNet can change this
pooled_stages: 1 # only a ResNet can change this
head_width: 0 # only a ResNet can change this
attention_stages: auto # an attention block follows each of these encoder stages, counted from 1; auto takes up to two that are affordable
