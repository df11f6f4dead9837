name: serialized # a label for reports; to choose another option, write attention=NAME
block: # a class and its options, or null for no attention
  _target_: sparse_nonlocal.attention.Serialized # is called as Block(channels, **options)
  patch_size: 128 # voxels that attend to each other
  curve: hilbert # the order that patches are cut from: hilbert or z
  heads: 4 # that share the channels
  mlp_ratio: 2 # the MLP's hidden layer is this many times as wide as the block
  rotary_base: 100.0 # rotations range from 1 radian per voxel towards 1 per this many voxels
after: null # names of modules for it to follow, such as [down,"decoder.*"]; by default model.attention_stages
