"""`python -m launch.bench`: the training path beside the hardware's limits and beside PyTorch."""
