"""A cap on address space, as `ulimit -v` sets, is refused while a sentence can still be printed."""

import sys

from engine.errors import SettingsError

_LEAST_BYTES = 3_000_000_000
"""The libraries reserve far more than they use. Below this they fail to load, or wait for threads that never start."""


def require_address_space() -> None:
    if sys.platform == "linux":
        import resource

        cap, _ = resource.getrlimit(resource.RLIMIT_AS)
        if cap != resource.RLIM_INFINITY and cap < _LEAST_BYTES:
            raise SettingsError(
                f"Memory is capped at {cap / 1e9:.1f} GB of address space, and HeartGraph needs at least "
                f"{_LEAST_BYTES / 1e9:.0f} GB. Raise the cap, as with `ulimit -v unlimited`."
            )
