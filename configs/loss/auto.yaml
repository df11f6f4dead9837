# Cross-entropy, and for scenes also the Lovász loss.
name: auto # set by loss=NAME
weight: 1.0 # the weight of this loss in a list of losses
