"""For each claim, a table in which it is true and one in which it is false."""

import numpy as np
import pandas as pd

from studies import comparison, schema
from studies.checks.populations import race_roles
from studies.checks.scores import Real, Scores, table

GAIN = 0.05
SMALL_GAIN = 0.02
_GOOD, _TASKS = 0.7, 12
_BETAS = ["hp.beta1", "hp.beta2", "hp.eps"]


def halves(real: Real, true: bool, gain: float = GAIN, setting: str = "built") -> pd.DataFrame:
    """One method's configs as two unpaired searches, of which `new` may have a gain added."""
    parts = dict(zip(("online", "new"), real.halves(), strict=True))
    scores = {m: real.scores()[part] + gain * (true and m == "new") for m, part in parts.items()}
    return table(scores, {m: real.configs().iloc[part] for m, part in parts.items()}, setting)


def paired(real: Real, true: bool) -> pd.DataFrame:
    """The same configs on different seeds, with a random offset for each method's own values."""
    seeds = np.array_split(real.random.permutation(real.grid.seeds)[: real.grid.seeds // 2 * 2], 2)
    scores, configs = {}, {}
    for method, own in zip(("online", "new"), seeds, strict=True):
        luck = real.gaps(len(real.scores()))
        scores[method] = real.scores()[:, own] + luck + SMALL_GAIN * (true and method == "new")
        configs[method] = real.configs().assign(**{f"hp.{method}": real.random.random(len(luck))})
    return table(scores, configs)


def raced(real: Real, true: bool) -> pd.DataFrame:
    """`halves`, with only the rows that a race would have seen."""
    kept = []
    for _, rows in halves(real, true).groupby("method"):
        roles, _ = race_roles(rows["test_accuracy"].to_numpy().reshape(-1, real.grid.seeds, 1))
        kept.append(rows.assign(**{schema.RACE: roles.ravel()})[roles.ravel() != ""])
    return pd.concat(kept)


def three_settings(real: Real, true: bool) -> pd.DataFrame:
    """`halves` of three methods, as three settings."""
    sources = (Real(real.grid, method, real.random) for method in real.methods(3))
    return pd.concat(halves(source, true, SMALL_GAIN, source.method) for source in sources)


def below_the_gain(real: Real, true: bool) -> pd.DataFrame:
    """`halves` with a small gain, or without."""
    return halves(real, not true, SMALL_GAIN)


def as_advised(real: Real, true: bool) -> pd.DataFrame:
    """Two configs on the `seeds_needed` of an undecided sweep, with the difference it names."""

    def sweep(seeds: int, gain: float) -> pd.DataFrame:
        online, new = (_GOOD + real.noise(1, seeds) for _ in range(2))
        return table({"online": online, "new": new + gain})

    for _ in range(10):
        row = comparison.run(sweep(4, 0.005), draws=2).tables["differences"].iloc[0]
        if pd.notna(row["seeds_needed"]):
            return sweep(row["seeds_needed"], max(abs(row["difference"]), 0.005) * true)
    return sweep(4, GAIN * true)  # These seeds hardly differ, so nothing stays open.


def among_equals(real: Real, true: bool) -> pd.DataFrame:
    """Eight equal methods of four configs each, of which the focus may have a gain added."""
    scores = {name: _GOOD + real.noise(4, 8) for name in ("online", "new", *"abcdef")}
    rows = table(scores | {"new": scores["new"] + GAIN * true})
    rows.attrs["analysis"] = {"focus": "new", "search": "grid"}
    return rows


def crelu(real: Real, true: bool) -> pd.DataFrame:
    """`halves` under CReLU's names."""
    return halves(real, true).replace({"online": "crelu_matched", "new": "crelu"})


def early_tasks_mislead(real: Real, true: bool) -> pd.DataFrame:
    """Six methods without a trend over tasks, whose early tasks may belong to other configs."""
    curves = {}
    for place, method in enumerate(real.methods(6)):
        curves[method] = real.flat("test_accuracy", method, 10) + SMALL_GAIN * place
        early = curves[method][..., : -(-real.grid.tasks // 5)]
        if true:
            curves[method][:3] -= real.random.uniform(0.1, 0.4)
            early[:3] = 1
    return table(curves)


def train_follows_test(real: Real, true: bool) -> pd.DataFrame:
    """Train scores that are the real ones, or those of other configs."""
    train = real.grid.scores("train_accuracy")[real.grid.methods[real.method]]
    train = train if true else real.random.permutation(train)
    return table({"new": real.scores()}, train_accuracy={"new": train})


def link_breaks_at_the_top(real: Real, true: bool) -> pd.DataFrame:
    """Train scores that are the test scores plus noise, and may be shuffled among the best."""
    test = real.grid.merit()
    train = test + real.noise(*test.shape)
    if true:
        top = np.argsort(test.mean(axis=1))[-len(test) // 5 :]
        train[top] = real.random.permutation(train[top])
    return table({"new": test}, train_accuracy={"new": train})


def _equal_best(real: Real, *shape: int) -> Scores:
    """Ten configs that are equally good, and ten that are far worse."""
    quality = np.repeat([_GOOD - 0.2, _GOOD], 10).reshape(-1, *[1] * len(shape))
    return quality + real.noise(20, *shape)


def _close_and_noisy(real: Real, seeds: int) -> Scores:
    """Configs that one seed cannot tell apart, since its noise is half of their range."""
    return np.linspace(0.4, 0.6, 20)[:, None] + real.noise(20, seeds, size=0.1)


def one_seed_is_enough(real: Real, true: bool) -> pd.DataFrame:
    """A clear best config, beside a method that has one too or that needs many seeds."""
    clear = [np.linspace(0, _GOOD, 10)[:, None] + real.noise(10, 8) for _ in range(2)]
    return table({"online": clear[0], "new": clear[1] if true else _close_and_noisy(real, 8)})


def few_seeds_lose(real: Real, true: bool) -> pd.DataFrame:
    """Close and noisy configs, or ten equal ones, on 64 seeds."""
    return table({"new": _close_and_noisy(real, 64) if true else _equal_best(real, 64)})


def _late_bloomers(real: Real) -> Scores:
    """Ten equally good configs that trail the others in the first half of the tasks."""
    curves = _GOOD + real.noise(20, 8, _TASKS)
    curves[10:] += np.repeat([-0.05, 0.25], _TASKS // 2)
    return curves


def one_task_is_enough(real: Real, true: bool) -> pd.DataFrame:
    """A method whose best config leads from the start, and one whose best may lead only late."""
    clear = [np.linspace(0, _GOOD, 10)[:, None, None] + real.noise(10, 8, _TASKS) for _ in range(2)]
    return table({"online": clear[0], "new": clear[1] if true else _late_bloomers(real)})


def stopping_early_loses(real: Real, true: bool) -> pd.DataFrame:
    """A method whose best configs may lead only late, beside one with ten equally good ones."""
    new = _late_bloomers(real) if true else _equal_best(real, 8, _TASKS)
    return table({"online": _equal_best(real, 8, _TASKS), "new": new})


def plateau(real: Real, true: bool) -> pd.DataFrame:
    """A pool of 20, 40 or 80 configs, of which half are equally good or none are."""
    size = real.random.choice([20, 40, 80])
    quality = real.random.normal(0.5, 0.05, (size, 1))
    if true:
        quality[: size // 2] = _GOOD
    return table({"new": quality + real.noise(size, 8)})


def noisy_plateau(real: Real, true: bool) -> pd.DataFrame:
    """80 configs on 4 seeds: half are equally good, or none are and seeds add noise of 0.03."""
    quality = real.random.normal(0.5, 0.05, (80, 1))
    if true:
        quality[:40] = _GOOD
    return table({"new": quality + real.noise(80, 4, size=0.005 if true else 0.03)})


def _redealt(real: Real, names: list[str]) -> dict[str, pd.DataFrame]:
    """Six methods' configs, with these columns shuffled within each optimiser, alike for all."""
    seed, dealt = real.random.integers(2**32), {}
    for method in real.methods(6):
        configs, random = real.configs(method), np.random.default_rng(seed)
        ordered = configs.sort_values(["hp.optimizer", "hp.lr", *_BETAS, "hp.l2"])
        for _, rows in ordered.groupby("hp.optimizer"):
            configs.loc[rows.index, names] = random.permutation(rows[names].to_numpy())
        dealt[method] = configs
    return dealt


def beta_matters(real: Real, true: bool) -> pd.DataFrame:
    """Real scores with Adam's values shuffled, where one value of beta1 may cost 0.2."""
    configs = _redealt(real, _BETAS)
    cost = {m: 0.2 * true * (own[["hp.beta1"]] == 0).to_numpy() for m, own in configs.items()}
    return table({method: real.scores(method) - cost[method] for method in configs}, configs)


def lr_matters(real: Real, true: bool) -> pd.DataFrame:
    """Real scores, with their own learning rates or with others of the same optimiser."""
    configs = _redealt(real, [] if true else ["hp.lr"])
    return table({method: real.scores(method) for method in configs}, configs)


def lr_matters_to_the_focus(real: Real, true: bool) -> pd.DataFrame:
    """`lr_matters`, with one of its methods as `new`."""
    rows = lr_matters(real, true)
    return rows.replace({"method": {rows["method"].iloc[0]: "new"}})


def drawn_value_costs(real: Real, true: bool) -> pd.DataFrame:
    """A real search with one more hyperparameter, assigned at random. One value may cost 0.2."""
    configs = real.configs()
    knob = real.random.permutation(len(configs)) % 2
    scores = {"online": real.scores() - 0.2 * true * knob[:, None]}
    return table(scores, {"online": configs.assign(**{"hp.knob": knob})})


def grid_value_costs(real: Real, true: bool) -> pd.DataFrame:
    """A full grid of four rates and three values, of which the last may cost a small gain."""
    rate, knob = np.indices((4, 3)).reshape(2, -1)
    scores = _GOOD + real.gaps(4)[rate] - SMALL_GAIN * true * (knob == 2)[:, None]
    configs = pd.DataFrame({"hp.lr": 10.0**-rate, "hp.knob": knob})
    return table({"online": scores + real.noise(12, 8, size=0.002)}, {"online": configs})


def grid_value_is_free(real: Real, true: bool) -> pd.DataFrame:
    """`grid_value_costs`, with truth and falsehood exchanged."""
    return grid_value_costs(real, not true)


def best_lr_is_the_highest(real: Real, true: bool) -> pd.DataFrame:
    """Scores that rise with the learning rate to its highest value, or level off before."""
    configs, scores = _redealt(real, []), {}
    for method, own in configs.items():
        below = own.groupby("hp.optimizer")["hp.lr"].rank(method="dense", ascending=False) - 1
        cost = GAIN * (below if true else (below - 1).clip(lower=0)).to_numpy()[:, None]
        scores[method] = _GOOD - cost + real.noise(len(own), 8)
    return table(scores, configs)


def _trends(real: Real, trend: np.ndarray) -> pd.DataFrame:
    """Four methods' curves without a trend, with `trend` added to the first method's."""
    curves = {method: real.flat("online_accuracy", method) for method in real.methods(4)}
    next(iter(curves.values()))[:] += trend
    dormant = {method: real.flat("dormant_share", method) for method in curves}
    return table(curves, online_accuracy=curves, plasticity=curves, dormant_share=dormant)


def steady_fall(real: Real, true: bool) -> pd.DataFrame:
    """A fall of 0.2 over the run."""
    return _trends(real, np.linspace(0, -0.2 * true, real.grid.tasks))


def slower_learning(real: Real, true: bool) -> pd.DataFrame:
    """`steady_fall`, recorded at two points within each task."""
    rows = steady_fall(real, true)
    return rows.assign(
        **{f"online_accuracy@{n}/2": rows["online_accuracy"] * n / 2 for n in (1, 2)}
    )


def fall_after_a_peak(real: Real, true: bool) -> pd.DataFrame:
    """A rise of 0.2 to the middle of the run, and a fall back."""
    return _trends(real, -0.2 * true * np.abs(np.linspace(-1, 1, real.grid.tasks)))


def early_collapse(real: Real, true: bool) -> pd.DataFrame:
    """A fall of 0.2 after the second task."""
    return _trends(real, -0.2 * true * (np.arange(real.grid.tasks) > 1))


def dormancy_grows(real: Real, true: bool, everywhere: float = 0) -> pd.DataFrame:
    """Dormant shares without a trend, of which one may grow by 0.3."""
    methods, growth = real.methods(4), np.linspace(0, 1, real.grid.tasks)
    dormant = {m: real.flat("dormant_share", m) / 2 + everywhere * growth for m in methods}
    dormant[methods[0]] += 0.3 * true * growth
    return table({m: real.flat("test_accuracy", m) for m in methods}, dormant_share=dormant)


def dormancy_grows_most(real: Real, true: bool) -> pd.DataFrame:
    """`dormancy_grows`, on top of a growth of 0.2 under every method."""
    return dormancy_grows(real, true, everywhere=0.2)


def one_estimate_leads(real: Real, true: bool) -> pd.DataFrame:
    """Five equally good estimates of utility, of which one may have a gain added."""
    names = ("second_order", "first_order", "squared_gradient", "magnitude", "random")
    found = {f"utility_{name}": {"new": _GOOD + real.noise(1, 8, 2)} for name in names}
    found["utility_first_order"]["new"] += GAIN * true
    return table({"new": np.full((1, 8, 2), _GOOD)}, None, "built", **found)
