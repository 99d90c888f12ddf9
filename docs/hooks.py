"""Makes the repository's README, changelog and guide for contributors pages of the MkDocs site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md"):
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    return files


def on_page_markdown(markdown, page, **_):
    """Rewrites the links between `docs/` and the root, which are one folder on the site."""
    return re.sub(r"\]\((docs/|\.\./(?=[A-Z]))", "](", markdown)
