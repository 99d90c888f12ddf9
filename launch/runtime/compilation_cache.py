"""Where JAX caches compiled programs. JAX warns of a damaged entry, and compiles it again."""

import contextlib
import gc
import os
from pathlib import Path

import jax
import platformdirs

_MOST_MAPPINGS = Path("/proc/sys/vm/max_map_count")
_USABLE_SHARE = 0.75


def enable() -> None:
    """Caches compiled programs in the user's cache folder, unless JAX has been given another."""
    # With its cache JAX turns on XLA's cache of tuned kernels, where a failed write ends the
    # compilation. Shards that share a home folder would all write there at once.
    if "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES" not in os.environ:
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = platformdirs.user_cache_path("plasticity-bench") / "compiled"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def is_crowded() -> bool:
    """Whether this process has used up most of the memory mappings that Linux allows it.

    On a CPU, each kernel of a compiled program has mappings of its own, so that about 150 packs
    reach the usual limit. The next compilation would then end the process.
    """
    if not _MOST_MAPPINGS.exists():
        return False
    used = Path("/proc/self/maps").read_bytes().count(b"\n")
    return used > _USABLE_SHARE * int(_MOST_MAPPINGS.read_text())


def unload() -> None:
    """Drops all compiled programs from memory. Those that are needed again come from the disk."""
    jax.clear_caches()
    gc.collect()
