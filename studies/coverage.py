"""`python -m studies.coverage`: how often the paired 95% intervals cover the truth, by simulation.

Two methods have configs of normally distributed true scores, seen through normal noise. The truth
is the difference that tuning on all but one of the seeds gives on average.
"""

import itertools

import numpy as np

from studies.resampling.paired import Tuned
from studies.resampling.selection import Draws

__all__ = ["coverage"]

_SPREADS = (0, 0.3, 1, 3, 10)


def coverage(
    configs: int, seeds: int, spread: float, experiments: int = 2000, seed: int = 0
) -> tuple[float, float]:
    """The coverage of our interval and of the plain t-interval.

    `spread` is the standard deviation between configs, in units of that between seeds.
    """
    draws = Draws(1, seed)
    quality = draws.random.normal(0, spread, (2 * experiments, configs))
    scores = quality[..., None] + draws.random.normal(size=(*quality.shape, seeds))
    tunings = (
        quality + draws.random.normal(0, (seeds - 1) ** -0.5, quality.shape) for _ in range(100)
    )
    truth = np.mean([quality[np.arange(len(quality)), seen.argmax(axis=1)] for seen in tunings], 0)
    methods = {str(n): slice(n * configs, (n + 1) * configs) for n in range(len(quality))}
    pairs = [(str(n), str(n + 1)) for n in range(0, len(quality), 2)]
    table = Tuned.of(methods, scores.reshape(-1, seeds), draws).differences(pairs)
    miss = np.abs(table["difference"] - (truth[::2] - truth[1::2]))
    radius = table["high"] - table["difference"]
    return float(np.mean(miss <= radius)), float(np.mean(miss <= radius / table["widening"]))


def main() -> None:
    print("Coverage (of the plain t-interval), by the spread between configs over that of seeds")
    print("configs seeds", *(f"{spread:>12}" for spread in _SPREADS))
    for configs, seeds in itertools.product((8, 40), (2, 4, 8, 20)):
        cells = ("{:.0%} ({:.0%})".format(*coverage(configs, seeds, s)) for s in _SPREADS)
        print(f"{configs:>7} {seeds:>5}", *(f"{cell:>12}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
