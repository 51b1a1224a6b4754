"""Signing in through OpenID Connect, with real Gitea as the provider."""

import re
from uuid import uuid4

import httpx
import pytest

from optio.domain.admittance import parse_rules, role_of
from optio.domain.errors import Invalid
from tests.support.server import running
from tests.support.waiting import free_port

RULES = parse_rules(" @Example.com = viewer, Platform=admin, writers=member, ")
VERIFIED = {"email": "a@EXAMPLE.com", "email_verified": True}


@pytest.mark.parametrize(
    ("claims", "role"),
    [
        (VERIFIED, "viewer"),
        (VERIFIED | {"groups": ["writers", "platform"]}, "admin"),
        ({"groups": "writers"}, "member"),
        ({"email": "a@example.com"}, None),
        (VERIFIED | {"email": "a@evil.example.com"}, None),
        (VERIFIED | {"email": "a@example.com@evil.test"}, None),
        ({"groups": ["@example.com"]}, None),
        (VERIFIED | {"iss": "https://accounts.google.com"}, None),
        (VERIFIED | {"iss": "https://accounts.google.com", "hd": "example.com"}, "viewer"),
    ],
)
def test_who_is_admitted(claims, role):
    assert role_of(claims, RULES, "groups") == role


@pytest.mark.parametrize("text", ["example.com", "@=admin", "team=owner"])
def test_a_rule_that_means_nothing_is_refused(text):
    with pytest.raises(Invalid):
        parse_rules(text)


def sign_in(server, gitea, login):
    """As a browser does. Returns it, and Optio's answer."""
    browser = httpx.Client(trust_env=False, timeout=30)

    def submit(page, action, **fields):
        hidden = dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text))
        return browser.post(gitea.url + action, data=hidden | fields)

    submit(
        browser.get(f"{gitea.url}/user/login"), "/user/login", user_name=login, password="made-up password"
    )
    answer = browser.get(browser.get(f"{server.url}/sign-in/oidc?next=/costs").headers["location"])
    if not answer.is_redirect:
        answer = submit(answer, "/login/oauth/grant", granted="true")
    callback = answer.headers["location"]
    assert httpx.get(callback, trust_env=False).status_code == 401  # in another browser
    return browser, browser.get(callback)


@pytest.mark.slow
def test_only_listed_domains_and_groups_get_in_and_the_provider_decides_the_role(gitea, tmp_path):
    url, team = f"http://127.0.0.1:{(port := free_port())}", f"team{uuid4().hex[:8]}"
    wish = {"name": team, "redirect_uris": [f"{url}/sign-in/oidc/callback"], "confidential_client": True}
    app = gitea.api("POST", "/user/applications/oauth2", json=wish).json()
    for login, domain in ("inside", "listed.test"), ("outside", "other.test"):
        account = {"username": login, "email": f"{login}@{domain}", "password": "made-up password"}
        gitea.api("POST", "/admin/users", json=account | {"must_change_password": False})
    settings = {
        "OPTIO_PUBLIC_URL": url,
        "OPTIO_OIDC_ISSUER": f"{gitea.url}/",
        "OPTIO_OIDC_CLIENT_ID": app["client_id"],
        "OPTIO_OIDC_CLIENT_SECRET": app["client_secret"],
        "OPTIO_OIDC_SCOPES": "openid email profile groups",
        "OPTIO_OIDC_ROLES": f"@listed.test=viewer,{team}=admin",
    }
    with running(tmp_path, port=port, **settings) as server:
        assert "/sign-in/oidc" in server.client.http.get("/sign-in").text
        browser, answer = sign_in(server, gitea, "inside")
        assert answer.headers["location"] == "/costs"
        me = browser.get(f"{url}/api/auth/me").json()["user"]
        assert (me["email"], me["role"]) == ("inside@listed.test", "viewer")
        assert sign_in(server, gitea, "outside")[1].status_code == 403

        gitea.api("POST", "/admin/users/outside/orgs", json={"username": team})
        browser, _ = sign_in(server, gitea, "outside")
        assert browser.get(f"{url}/api/auth/me").json()["user"]["role"] == "admin"
        gitea.api("DELETE", f"/orgs/{team}")
        assert sign_in(server, gitea, "outside")[1].status_code == 403
        assert browser.get(f"{url}/api/tasks").status_code == 403
