name: sgd # set by optim=NAME
lr: 0.1 # the peak learning rate
warmup: 0.05 # the share of the steps for learning rate warm-up; must be 0 with a schedule
curve: cosine # the learning rate decay: cosine, poly (power 0.9), or one_cycle, which also shapes the warm-up and cycles the momentum
momentum: 0.9 # Nesterov's momentum
dampening: 0.0 # above 0, plain momentum with this dampening replaces Nesterov's
weight_decay: 1.0e-4 # applies to weight matrices and kernels, and not to norms, biases or gamma
decay_all: false # apply weight decay to norms, biases and gamma too
rates: null # other peak learning rates for some modules or parameters, as {pattern: lr}
frozen: [] # name patterns of modules or parameters to freeze, with their norms' running statistics
schedule: null # a torch learning rate scheduler that replaces warmup and curve, as {_target_: CLASS, OPTION: VALUE}
schedule_every: step # step or epoch: how often the scheduler of `schedule` is stepped
