"""Language modelling: the stream of a text, and the shifts that apply to it."""
