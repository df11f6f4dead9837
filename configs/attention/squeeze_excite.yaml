name: squeeze_excite # a label for reports; to choose another option, write attention=NAME
block: # a class and its options, or null for no attention
  _target_: sparse_nonlocal.attention.SqueezeExcite # is called as Block(channels, **options)
  reduction: 16 # the hidden layer is channels // reduction wide, and at least 8
after: null # names of modules for it to follow, such as [down,"decoder.*"]; by default model.attention_stages
