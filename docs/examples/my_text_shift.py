"""python -m launch.tpu streams=[docs/examples/my_text_shift.py:FewRenamed]"""

import dataclasses

import streams


@dataclasses.dataclass(frozen=True)
class FewRenamed(streams.TextShift):
    """Each task permutes some of the tokens among themselves, and leaves the others alone."""

    tokens: int = 20
    rows: int = 64

    def shifted(self, base, index, generator):
        renamed = base.renamed.copy()
        chosen = generator.choice(len(renamed), self.tokens, replace=False)
        renamed[chosen] = generator.permutation(chosen)
        return base.replace(renamed=renamed)
