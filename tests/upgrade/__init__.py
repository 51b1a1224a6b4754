"""What each release stored, in a folder named for it. Every later release must open it whole."""

from pathlib import Path

RELEASES = Path(__file__).with_name("releases")
ENCRYPTION_KEY = "a made-up key for the upgrade tests"
