"""What every kind of sandbox promises, asked of pods."""

from tests.sandboxes.test_contract import *  # noqa: F403
