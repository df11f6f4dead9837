name: dice # follows from loss=
weight: 1.0 # its factor in a list of losses
smooth: 1.0 # is added to both sides of the ratio
