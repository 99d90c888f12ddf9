"""What stands behind `launch.slurm`, `launch.status` and `--help`."""
