from uuid import uuid4

import pytest

from optio.sandboxes.kubernetes.status import Pod


@pytest.mark.parametrize(
    ("reason", "message", "is_final"),
    [
        ("ErrImagePull", "a:1: not found", True),
        ("ImagePullBackOff", 'Back-off pulling image "a:1": ErrImagePull: a:1: not found', True),
        ("ErrImagePull", "pull QPS exceeded", False),
        ("ErrImagePull", "unexpected status: 429 Too Many Requests", False),
        ("ImagePullBackOff", 'Back-off pulling image "a:1": ErrImagePull: pull QPS exceeded', False),
        ("ImagePullBackOff", 'Back-off pulling image "a:1"', False),
    ],
)
def test_a_pull_that_was_only_throttled_is_waited_for(reason, message, is_final):
    container = {"name": "agent", "state": {"waiting": {"reason": reason, "message": message}}}
    pod = {"metadata": {"labels": {"optio/sandbox": uuid4()}}, "status": {"containerStatuses": [container]}}
    assert bool(Pod.model_validate(pod).flaw) == is_final
