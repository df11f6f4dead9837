name: global_context # a label for reports; to choose another option, write attention=NAME
block: # a class and its options, or null for no attention
  _target_: sparse_nonlocal.attention.GlobalContext # is called as Block(channels, **options)
  reduction: 4 # the hidden layer is channels // reduction wide, and at least 8
after: null # names of modules for it to follow, such as [down,"decoder.*"]; by default model.attention_stages
