"""A schedule as a sentence."""

from datetime import UTC, datetime

from cronsim import CronSim

from optio.domain.cron import _for_cronsim


def in_words(expression: str) -> str:
    return CronSim(_for_cronsim(expression), datetime.fromtimestamp(0, UTC)).explain()
