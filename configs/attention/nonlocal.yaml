name: nonlocal # a label for reports; to choose another option, write attention=NAME
block: # the block's class and options, or null for no attention
  _target_: sparse_nonlocal.attention.NonLocal # the class, which is called as Block(channels, **options)
  latent: 8 # queries, keys and values are channels // latent wide
  pairwise: embedded_gaussian # or gaussian, dot_product, concatenation
  scaled: false # divide the scores by the square root of the queries' width
  key_stride: 1 # max-pool keys and values on a grid this many times coarser
after: null # name patterns of the modules that a block follows, such as [down,"decoder.*"]; by default model.attention_stages
