"""What studies need trained or measured."""

from launch.report import Request
from launch.setting import Setting


def default_preset(request: Request) -> str:
    """The preset that is run when none is named."""
    return "quick"


def provide(setting: Setting, request: Request) -> Setting:
    """The setting with what the studies need beside it."""
    wanted = "crelu" in request.names or (request.everything and "crelu" in setting.methods)
    extra = ("crelu", "crelu_matched") if wanted else ()
    return setting.replace(methods=tuple(dict.fromkeys((*setting.methods, *extra))))
