"""What a sweep folder is made of: files that appear whole, claims, archives and kept models."""
