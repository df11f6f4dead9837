name: muon # follows from optim=
lr: 8.0e-3 # the peak: the rate rises in a line, then falls to zero along a cosine
warmup: 0.1 # the share of the steps in which it rises; 0 with a schedule
momentum: 0.95 # of the convolutions' kernels; the other parameters follow AdamW
weight_decay: 0.05 # of matrices; norms, biases and gamma have none
rates: null # other peaks for some modules or parameters, as {pattern: lr}
frozen: [] # patterns of modules or parameters that stay as they are, with their norms' statistics
schedule: null # in place of the rise and the cosine, as {_target_: a scheduler of torch's kind, OPTION: VALUE}
schedule_every: step # or epoch: how often that one steps
