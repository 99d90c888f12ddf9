"""The implementation of `launch.slurm`, `launch.status` and `--help`."""
