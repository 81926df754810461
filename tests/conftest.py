"""Settings for the whole test suite."""

from hypothesis import settings

# A failure must be repeatable, and a loaded machine must not cause one.
settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")
