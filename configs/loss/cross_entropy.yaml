name: cross_entropy # set by loss=NAME; uses train.label_smoothing and the class weights
weight: 1.0 # the weight of this loss in a list of losses
