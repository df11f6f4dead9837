"""Interactive 3-D pages of clouds and of predictions, for `snl-view`."""
