"""SNR's record of each unit's silences (runs of steps without firing), in fixed-size arrays."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

SIZE = 1024


class Silences(eqx.Module):
    """A histogram of the lengths of short silences, and a list of the lengths of long ones.

    Filling the list takes over a million steps. After that, the latest long silences stand for all.

    Attributes:
        counts: Column k counts the silences of k + 1 steps. The last counts the long silences,
            which have `SIZE` steps or more.
        long: The lengths of the long silences.
    """

    counts: Int[Array, "units size"]
    long: Int[Array, "units size"]

    @classmethod
    def empty(cls, units: int) -> "Silences":
        """Returns a record of no silences."""
        return cls(*(jnp.zeros((units, SIZE), jnp.int32) for _ in range(2)))

    def add(self, lengths: Int[Array, " units"]) -> "Silences":
        """Returns the record with one more silence for each unit whose length is not 0."""
        units = jnp.arange(len(lengths), dtype=lengths.dtype)
        column = jnp.where(lengths > 0, jnp.minimum(lengths, SIZE) - 1, SIZE)
        counts = self.counts.at[units, column].add(1, mode="drop")
        slot = jnp.where(lengths >= SIZE, (counts[:, -1] - 1) % SIZE, SIZE)
        return Silences(counts, self.long.at[units, slot].set(lengths, mode="drop"))

    def quantile(self, share: Float[Array, ""]) -> Int[Array, " units"]:
        """Returns the least length with that share of the silences at or below it; 0 if none."""
        long, listed = self.counts[:, -1:].astype(float), jnp.sort(self.long, axis=1)
        each = long / jnp.clip(long, 1, SIZE)
        counts = jnp.hstack([self.counts[:, :-1].astype(float), jnp.where(listed > 0, each, 0)])
        short = jnp.broadcast_to(jnp.arange(1, SIZE, dtype=listed.dtype), (len(listed), SIZE - 1))
        seen = counts.cumsum(1)
        enough = (counts > 0) & (seen / jnp.maximum(seen[:, -1:], 1) >= share)
        least = jnp.where(enough, jnp.hstack([short, listed]), jnp.iinfo(listed.dtype).max).min(1)
        return jnp.where(enough.any(1), least, 0)
