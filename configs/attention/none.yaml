name: none # a label for reports; to choose another option, write attention=NAME
block: null # a class and its options, or null for no attention
after: null # names of modules for it to follow, such as [down,"decoder.*"]; by default model.attention_stages
