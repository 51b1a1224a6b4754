"""The files that tell CI what to run. Whoever changes one can read the repo's secrets or fake a pass."""

import re
from collections.abc import Iterable

_CI_FILE = re.compile(
    r"""
      \.(github|gitea|forgejo) (/(workflows|actions)(/.*)?)?
    | \.(circleci|buildkite|woodpecker|semaphore|teamcity|azure-pipelines|gitlab/ci) (/.*)?
    | \.(gitlab-ci|drone|woodpecker|travis|cirrus|appveyor) \.(ya?ml|star|jsonnet)
    | (azure-pipelines|bitbucket-pipelines|appveyor|cloudbuild|buildspec) \.ya?ml
    | (.*/)? jenkinsfile
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def ci_files(paths: Iterable[str]) -> list[str]:
    return sorted(path for path in paths if _CI_FILE.fullmatch(path))
