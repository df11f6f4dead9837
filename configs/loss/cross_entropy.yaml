name: cross_entropy # follows from loss=; has train.label_smoothing and the class weights
weight: 1.0 # its factor in a list of losses
