name: none # a label for reports; to choose another option, write attention=NAME
block: null # the block's class and options, or null for no attention
after: null # name patterns of the modules that a block follows, such as [down,"decoder.*"]; by default model.attention_stages
