"""Runs sweeps: `python -m launch.tpu key=value ...`, or `launch.run` with the same keys."""

from core.errors import InputError
from launch.signals import Stopped
from launch.sweep import run

__all__ = ["InputError", "Stopped", "run"]
