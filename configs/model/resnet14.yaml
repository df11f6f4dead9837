name: resnet14 # a label for reports; to choose another option, write model=NAME
network: resnet # resnet labels objects, unet labels points
stem_width: 32 # channels of the first convolution, at full resolution
widths: [32, 64, 128, 256] # of each stage, which first halves the resolution
depths: [1, 1, 1, 1] # residual blocks in each stage
bottleneck: false # blocks of three convolutions, four times as wide at their ends
dropout: 0.3 # before the head
pooled_stages: 1 # the head sees the mean and the maximum of this many last stages
head_width: 0 # of a hidden layer in the head; 0 for none
attention_stages: [2, 3] # a block follows each of these stages, counted from 1
