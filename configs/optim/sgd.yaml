name: sgd # follows from optim=
lr: 0.1 # the peak, to which the rate rises and from which it then falls
warmup: 0.05 # the share of the steps in which it rises; 0 with a schedule
curve: cosine # of the fall; or poly, with the power 0.9; or one_cycle, which also shapes the rise and cycles the momentum
momentum: 0.9 # Nesterov's momentum
dampening: 0.0 # if set, the momentum is plain, and takes in each gradient less this share
weight_decay: 1.0e-4 # of matrices; norms, biases and gamma have none
decay_all: false # give those weight decay too
rates: null # other peaks for some modules or parameters, as {pattern: lr}
frozen: [] # patterns of modules or parameters that stay as they are, with their norms' statistics
schedule: null # in place of the rise and the curve, as {_target_: a scheduler of torch's kind, OPTION: VALUE}
schedule_every: step # or epoch: how often that one steps
