# Muon or AdamW, whichever suits the network and the data.
name: auto # set by optim=NAME
lr: auto # the peak learning rate; auto is that of the chosen optimizer, and lower for fine-tuning a U-Net
warmup: auto # the share of the steps for learning rate warm-up; must be 0 with a schedule
curve: cosine # the learning rate decay: cosine, poly (power 0.9), or one_cycle, which also shapes the warm-up and cycles the momentum
momentum: auto # Muon's momentum, or Adam's first beta
weight_decay: 0.05 # applies to weight matrices and kernels, and not to norms, biases or gamma
decay_all: false # apply weight decay to norms, biases and gamma too
rates: auto # other peak learning rates for some modules or parameters, as {pattern: lr}; auto gives the head of a fine-tuned U-Net a higher one
frozen: [] # name patterns of modules or parameters to freeze, with their norms' running statistics
schedule: null # a torch learning rate scheduler that replaces warmup and curve, as {_target_: CLASS, OPTION: VALUE}
schedule_every: step # step or epoch: how often the scheduler of `schedule` is stepped
