import pytest

from optio.sandboxes.kubernetes.status import Pod


@pytest.mark.parametrize(
    ("reason", "message", "is_final"),
    [
        ("ErrImagePull", "a:1: not found", True),
        ("ImagePullBackOff", 'Back-off pulling image "a:1": ErrImagePull: a:1: not found', True),
        ("ErrImagePull", "unexpected status from HEAD request to https://a/1: 403 Forbidden", True),
        ("ErrImagePull", "unexpected status from HEAD request to https://a/1: 502 Bad Gateway", False),
        ("ErrImagePull", "failed to copy: read tcp 10.0.0.1:500: connection reset by peer", False),
        ("ErrImagePull", "pull QPS exceeded", False),
        ("ErrImagePull", "unexpected status: 429 Too Many Requests", False),
        ("ImagePullBackOff", 'Back-off pulling image "a:1": ErrImagePull: pull QPS exceeded', False),
        ("ImagePullBackOff", 'Back-off pulling image "a:1"', False),
    ],
)
def test_a_pull_that_may_work_later_is_waited_for(reason, message, is_final):
    container = {"name": "agent", "state": {"waiting": {"reason": reason, "message": message}}}
    pod = {"status": {"containerStatuses": [container]}}
    assert bool(Pod.model_validate(pod).flaw) == is_final
