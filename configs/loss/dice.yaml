name: dice # set by loss=NAME
weight: 1.0 # the weight of this loss in a list of losses
smooth: 1.0 # added to the numerator and the denominator of the Dice ratio
