name: resnet14 # a label for reports; to choose another option, write model=NAME
network: resnet # the architecture; set by model=NAME
stem_width: 32 # channels of the first convolution, at full resolution
widths: [32, 64, 128, 256] # the channels of each encoder stage, which first halves the resolution
depths: [1, 1, 1, 1] # residual blocks in each stage
bottleneck: false # use bottleneck blocks, whose output is four times as wide
dropout: 0.3 # the dropout probability before the last layer
pooled_stages: 1 # the head sees the global mean and maximum of this many last stages
head_width: 0 # the width of a hidden layer in the head; 0 for none
attention_stages: auto # an attention block follows each of these encoder stages, counted from 1; auto takes up to two that are affordable
