"""Every check that needs a GPU. Run `python -m scripts.gpu_check --help` in a checkout."""
