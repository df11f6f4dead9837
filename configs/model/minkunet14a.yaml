defaults:
  - minkunet
  - _self_

name: minkunet14a
depths: [1, 1, 1, 1]
decoder_widths: [128, 128, 96, 96]
decoder_depths: [1, 1, 1, 1]
