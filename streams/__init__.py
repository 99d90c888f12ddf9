"""Data sets, the shifts that turn them into tasks, and their Grain loader."""

from streams.shifts import SHIFTS, Noisy, Permuted, Shift, Shuffled, Stationary, Task

__all__ = ["SHIFTS", "Noisy", "Permuted", "Shift", "Shuffled", "Stationary", "Task"]
