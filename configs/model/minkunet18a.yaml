defaults:
  - minkunet
  - _self_

name: minkunet18a
depths: [2, 2, 2, 2]
decoder_widths: [128, 128, 96, 96]
