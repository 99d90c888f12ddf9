"""From settings to packs: experiments, shards, checks before training, and estimates."""
