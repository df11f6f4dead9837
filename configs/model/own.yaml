defaults:
  - _self_
  - override /attention@_global_.attention: none

_target_: null # the class, which is called as Net(in_channels, num_classes, **options); further keys are those options
