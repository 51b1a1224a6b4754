import pytest
from hypothesis import given
from hypothesis import strategies as st

from optio.domain.addresses import branch_name, repo_url
from optio.domain.errors import Invalid
from tests.domain import quick

FORMS = [
    "{}",
    " {}.git\r\n",
    "\ufeff{}",
    "github.com/{}/",
    "HTTP://WWW.GitHub.com/{}",
    "https://user:token@github.com:443/{}.git/",
    "https://github.com/{}/tree/main/src?tab=readme#top",
    "git@github.com:{}.git",
    "github.com:{}.git",
    "ssh://git@ssh.github.com:443/{}.git",
    "git://github.com/{}.git",
    "git+ssh://git@github.com/{}",
    "git+https://github.com/{}.git",
]


@quick
@given(st.text("aZ9-", min_size=1), st.text("aZ9._-").map("{}x".format))
def test_every_form_of_a_github_address_is_the_same_repo(owner, name):
    urls = {repo_url(form.format(f"{owner}/{name}")) for form in FORMS}
    assert urls == {f"https://github.com/{owner}/{name}".lower()}


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("http://Git.Example:3000/A/B.git", "http://git.example:3000/a/b"),
        ("git.example:3000/a/b", "https://git.example:3000/a/b"),
        ("https://git.example:443/gitea/a/b/", "https://git.example/gitea/a/b"),
        ("ssh://git@git.example:2222/a/b.git", "https://git.example/a/b"),
        ("https://git.example/a/b/pulls/1/files", "https://git.example/a/b"),
        ("https://git.example/gitea/a/b/src/branch/main", "https://git.example/gitea/a/b"),
        ("https://git.example/gitea/a/issues", "https://git.example/gitea/a/issues"),
        ("git@git.example:42/b", "https://git.example/42/b"),
        ("http://[::1]:3000/a/b", "http://[::1]:3000/a/b"),
    ],
)
def test_other_hosts_keep_their_scheme_port_and_path(typed, url):
    assert repo_url(typed) == repo_url(url) == url


@pytest.mark.parametrize(
    "typed", ["", "a", "github.com/a", "file:///a/b", "a/..", "a/b c", "a/.git", "https://git.example:x/a/b"]
)
def test_what_is_no_repo_is_refused(typed):
    with pytest.raises(Invalid, match="owner/name"):
        repo_url(typed)


def test_branch_names_are_those_that_git_allows():
    assert branch_name(" Release/1.2_x-y\n") == "Release/1.2_x-y"
    for name in ("", "-f", "a..b", "a//b", "a/", "a/.b", "a.lock", "a b", "a@{1}", "HEAD", "a" * 256):
        with pytest.raises(Invalid, match="branch name"):
            branch_name(name)
