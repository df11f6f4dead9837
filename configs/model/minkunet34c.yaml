defaults:
  - minkunet
  - _self_

name: minkunet34c
