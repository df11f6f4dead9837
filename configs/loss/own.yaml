_target_: null # a function of logits and labels, or a class of such functions; further keys are its options
weight: 1.0 # the weight of this loss in a list of losses
