"""`snl-inspect`: what a file or a folder holds, what is wrong with it, and how to train on it."""
