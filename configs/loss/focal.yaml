name: focal # follows from loss=; has the class weights
weight: 1.0 # its factor in a list of losses
gamma: 2.0 # the larger, the less the easy rows count
