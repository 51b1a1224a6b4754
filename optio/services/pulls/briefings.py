"""Gathering from the host what an agent needs to put its pull request right."""

import asyncio
from collections.abc import Mapping

from optio.domain import feedback
from optio.domain.pull_loop import Trouble
from optio.domain.pull_memory import Briefing
from optio.domain.pulls import Pull
from optio.domain.reviews import REVIEWER
from optio.forges.base import Forge


async def gather(
    forge: Forge, pull: Pull, branch: str, trouble: Trouble, heard: Mapping[str, int]
) -> Briefing:
    parts = [feedback.about_conflict(pull.base_branch)] if trouble.conflict else []
    now_heard = {}
    for review in trouble.reviews:
        after = min(heard.get(review.author, 0), review.id - 1)
        remarks = await forge.remarks(pull.number, review.author, after)
        now_heard[review.author] = max([review.id, *(remark.review_id for remark in remarks)])
        parts.append(feedback.about_review(review.author, remarks))
    if trouble.objection and trouble.objection.opinion:
        parts.append(feedback.about_review(REVIEWER, trouble.objection.opinion.remarks))
    if trouble.failed:
        failures = await asyncio.gather(*map(forge.explain, trouble.failed[: feedback.MAX_FAILURES]))
        parts.append(feedback.about_checks([check.name for check in trouble.failed], failures))
    return Briefing(text=feedback.briefing(pull.url, branch, parts), about=trouble.keys, heard=now_heard)
