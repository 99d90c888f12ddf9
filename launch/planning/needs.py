"""What studies need trained or measured."""

from launch.planning.report import Request
from launch.settings.setting import Setting

_STREAMING = {"plasticity", "forgetting", "utility"}


def default_preset(request: Request) -> str:
    """The preset that is run when none is named."""
    return "upgd-quick" if _STREAMING & set(request.names) else "quick"


def provide(setting: Setting, request: Request) -> Setting:
    """The setting with what the studies need beside it."""
    methods, measures = setting.methods, setting.measures
    if "crelu" in request.names or (request.everything and "crelu" in methods):
        methods = (*methods, "crelu", "crelu_matched")
    if "diagnostics" in request.names:
        methods = (*methods, "full_reset")
        measures = measures if "none" in measures else (*measures, "diagnostics")
    streaming = setting.batch_size == 1
    wanted = "plasticity" in request.names or (request.everything and streaming)
    if wanted and "none" not in measures:
        measures = (*measures, "plasticity")
    return setting.replace(
        methods=tuple(dict.fromkeys(methods)), measures=tuple(dict.fromkeys(measures))
    )
