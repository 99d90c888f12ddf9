"""`track=`: shows a sweep in TensorBoard or Weights & Biases while it trains."""
