"""Reinforcement learning: gymnax's environments, and PPO as a source of batches."""
