name: unet # a label for reports; to choose another option, write model=NAME
network: unet # resnet labels objects, unet labels points
stem_width: 32 # channels of the first convolution, at full resolution
widths: [32, 64, 96, 128] # of each encoder stage, which first halves the resolution
depths: [1, 1, 1, 1] # residual blocks in each stage
bottleneck: false # for a ResNet only
dropout: 0.0 # for a ResNet only
attention_stages: [3, 4] # a block follows each of these encoder stages, counted from 1
