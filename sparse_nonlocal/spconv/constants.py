"""spconv's settings that projects read or set. Setting one has no effect."""

ALL_WEIGHT_IS_KRSC = True
FILTER_HWIO = False
SAVED_WEIGHT_LAYOUT = ""
SPCONV_ALLOW_TF32 = False
SPCONV_USE_DIRECT_TABLE = True
