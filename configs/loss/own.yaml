_target_: null # a function of logits and labels, or a class of one; further keys are its options
weight: 1.0 # its factor in a list of losses
