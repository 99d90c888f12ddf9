"""Training: the queue of packs, the loop, the race and eager mode."""
