name: nonlocal # a label for reports; to choose another option, write attention=NAME
block: # a class and its options, or null for no attention
  _target_: sparse_nonlocal.attention.NonLocal # is called as Block(channels, **options)
  latent: 8 # queries, keys and values are channels // latent wide
  pairwise: embedded_gaussian # or gaussian, dot_product, concatenation
  scaled: false # divide scores by the root of the queries' width
  key_stride: 1 # max-pool keys and values on a grid this many times coarser
after: null # names of modules for it to follow, such as [down,"decoder.*"]; by default model.attention_stages
