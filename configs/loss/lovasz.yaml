name: lovasz # follows from loss=
weight: 1.0 # its factor in a list of losses
