name: squeeze_excite # a label for reports; to choose another option, write attention=NAME
block: # the block's class and options, or null for no attention
  _target_: sparse_nonlocal.attention.SqueezeExcite # the class, which is called as Block(channels, **options)
  reduction: 16 # the hidden layer is channels // reduction wide, and at least 8
after: null # name patterns of the modules that a block follows, such as [down,"decoder.*"]; by default model.attention_stages
