"""Networks: the model interface, layers, norms, activations, initialisers and hidden units."""
