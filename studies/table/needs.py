"""What a study needs from training. A study's module declares it as `NEEDS`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a launch adds to a sweep, or checks before it trains, so that a study can be answered.

        NEEDS = Needs(methods=("crelu", "crelu_matched"), all_if_method="crelu")

    Attributes:
        columns: Columns of the results table. If they are lacking, a launch says how to get them.
        methods: Methods that are trained beside those that were asked for.
        controls: Likewise, but the study can do without them where a preset cannot supply them.
        shifts: The shifts to train on, if `streams=` is not given and the preset has none of them.
        measures: Measures that are recorded, unless `measures=none` is given.
        points: Into how many parts each task's online scores are split, unless `points=` is given.
        preset: The preset to use if `preset=` is not given.
        all_if_method: `study=all` adds the methods and measures to a setting that has this method.
        all_if_batch_size: `study=all` adds them to a setting that has this batch size. If neither
            is set, it adds nothing for this study.
    """

    columns: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    shifts: tuple[str, ...] = ()
    measures: tuple[str, ...] = ()
    points: int | None = None
    preset: str | None = None
    all_if_method: str | None = None
    all_if_batch_size: int | None = None
