"""The engine: a trial's steps, packs of trials on devices, their cost, checkpoints and checks."""
