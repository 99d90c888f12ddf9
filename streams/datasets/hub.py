"""Files of pretrained models and tokenizers, from a folder or from the Hugging Face Hub."""

import os
import re
from pathlib import Path

from core.errors import InputError
from core.extras import install_command, installed
from streams.datasets.download import OFFLINE, offline


def is_name(text: str) -> bool:
    """Returns whether a text has the form of a model's name on the Hub: `owner/name`."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text)) and not os.path.exists(text)


def require(purpose: str, extra: str, *packages: str) -> None:
    """Refuses to go on without optional packages."""
    if missing := [name for name in packages if not installed(name)]:
        raise InputError(f"{purpose} needs {' and '.join(missing)}: {install_command(extra)}")


def download(name: str, file: str, fix: str) -> Path:
    """Returns a file of the model `name`. The Hub's client downloads it unless it has a copy."""
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(name, file, local_files_only=offline()))
    # The Hub's errors derive from those of its HTTP library, which changes between versions.
    except Exception as error:
        cause = f"{OFFLINE} forbids it" if offline() else str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot download {file} of {name} from huggingface.co: {cause.rstrip('.')}. {fix}"
        ) from error


def locate(source: str, file: str, fix: str) -> Path:
    """Returns a file of a language model, given its folder or its name on the Hub."""
    if is_name(source):
        require(f"Downloading {source}", "text", "huggingface_hub")
        return download(source, file, fix)
    if not os.path.isfile(path := Path(source, file)):
        raise InputError(f"There is no file {path}. {fix}")
    return path
