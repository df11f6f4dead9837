name: focal # set by loss=NAME; uses the class weights
weight: 1.0 # the weight of this loss in a list of losses
gamma: 2.0 # the focusing parameter: the larger it is, the less easy examples count
