from optio.domain.ci_files import ci_files

CI = [
    ".github/workflows/ci.yml",
    ".GitHub/Workflows/new\nline.yml",
    ".github/actions/setup/run.sh",
    ".github",  # as a link, it could lead anywhere
    ".gitea/workflows",
    ".forgejo/workflows/a.yaml",
    ".circleci/config.yml",
    ".gitlab-ci.yml",
    ".drone.star",
    "azure-pipelines.yaml",
    "services/api/Jenkinsfile",
]
OTHERS = [
    ".github/CODEOWNERS",
    ".github/workflows.md",
    "docs/.github/workflows/ci.yml",
    "jenkinsfile.md",
    "a.yml",
]


def test_only_files_that_ci_obeys_are_named():
    assert ci_files(OTHERS + CI) == sorted(CI)
