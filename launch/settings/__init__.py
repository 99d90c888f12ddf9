"""What a launch asks for: keys, presets, users' classes and their digests, and config draws."""
