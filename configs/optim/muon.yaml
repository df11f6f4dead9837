name: muon # follows from optim=
lr: 8.0e-3 # the peak, to which the rate rises and from which it then falls
warmup: 0.1 # the share of the steps in which it rises; 0 with a schedule
curve: cosine # of the fall; or poly, with the power 0.9; or one_cycle, which also shapes the rise and cycles the momentum
momentum: 0.95 # of the convolutions' kernels; the other parameters follow AdamW
weight_decay: 0.05 # of matrices; norms, biases and gamma have none
decay_all: false # give those weight decay too
rates: null # other peaks for some modules or parameters, as {pattern: lr}
frozen: [] # patterns of modules or parameters that stay as they are, with their norms' statistics
schedule: null # in place of the rise and the curve, as {_target_: a scheduler of torch's kind, OPTION: VALUE}
schedule_every: step # or epoch: how often that one steps
