name: multihead # a label for reports; to choose another option, write attention=NAME
block: # the block's class and options, or null for no attention
  _target_: sparse_nonlocal.attention.MultiHead # the class, which is called as Block(channels, **options)
  heads: 4 # the number of attention heads, which share the channels
  mlp_ratio: 2 # the MLP's hidden layer is this many times as wide as the block
  rotary_base: 100.0 # rotary position embedding (RoPE): frequencies range from 1 radian per voxel down to 1 per this many voxels
after: null # name patterns of the modules that a block follows, such as [down,"decoder.*"]; by default model.attention_stages
