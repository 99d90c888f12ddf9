"""What studies return, and how it is shown: in a terminal, a notebook, a page and files."""
