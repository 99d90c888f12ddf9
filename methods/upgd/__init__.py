"""Utility-based perturbed gradient descent (Elsayed and Mahmood, 2024)."""

from methods.upgd.measures import SamplePlasticity, UtilityCorrelations
from methods.upgd.transformation import upgd_w
from methods.upgd.variants import UPGD, VARIANTS

__all__ = ["UPGD", "VARIANTS", "SamplePlasticity", "UtilityCorrelations", "upgd_w"]
