"""The values that Elsayed and Mahmood (2024) search, for UPGD and its baselines alike."""

LEARNING_RATES = (1e-1, 1e-2, 1e-3, 1e-4)
WEIGHT_DECAYS = (0.0, 1e-1, 1e-2, 1e-3, 1e-4)
SIGMAS = (1e-3, 1e-2, 1e-1, 1.0)
BETAS = (0.9, 0.99, 0.999, 0.9999)
KAPPAS = (100.0, 10.0, 1.0, 0.1, 0.01)
ADAM_BETA1S = (0.0, 0.9)
ADAM_BETA2S = (0.99, 0.999, 0.9999)
ADAM_EPSILONS = (1e-4, 1e-8, 1e-16)
