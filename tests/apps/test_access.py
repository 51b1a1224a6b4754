"""Roles, levels, groups and agents' keys."""

import pytest
from websockets.exceptions import ConnectionClosed

from tests.apps.support import refused
from tests.support.server import Client

INSERT = "/tables/tickets/rows", {"rows": [{}]}


def level(client):
    return client.get("/api/access/me")["level"]


def test_roles_give_levels_which_groups_replace_for_operators(company):
    people = admin, operator, viewer = [company.person(role) for role in ("admin", "operator", "viewer")]
    assert [level(person) for person in (company.owner, *people)] == ["schema", "schema", "write", "read"]
    ids = [person.id for person in people]
    company.group(level="read", memberIds=ids)
    assert [level(person) for person in people] == ["schema", "read", "read"]
    refused(operator, *INSERT, "forbidden: insert rows requires write access (you have read)")
    higher = company.group(level="schema", memberIds=ids)
    assert [level(person) for person in people] == ["schema", "schema", "read"]
    refused(viewer, *INSERT, "forbidden: Viewer access is read-only")
    assert viewer.post("/api/tables/tickets/rows/count") == {"count": 2}
    for path in ("/agents", "/members", "/groups", "/audit", "/admin/app-tasks", "/company"):
        refused(operator, path, None, "forbidden: …")
        admin.get(f"/api{path}")
    refused(admin, "/groups", {"name": "x", "level": "none"}, "invalid: level…")
    refused(admin, "/members", {"name": "x", "role": "owner"}, "forbidden: …")

    path = f"/api/members/{operator.id}"
    assert admin.patch(path, {"status": "suspended"})["member"]["assign"] == "all"
    refused(operator, "/tables", None, "forbidden: list tables requires read access (you have none)")
    operator.get("/api/tasks", status=403)
    operator.post("/api/auth/api-keys", status=403)
    admin.patch(path, {"status": "active"})
    assert level(operator) == "schema"
    admin.patch(f"/api/groups/{higher}", {"level": None})
    assert level(operator) == "read"
    admin.patch(path, {"status": "removed"})
    assert level(operator) == "none"
    admin.patch(path, {"status": "active"})
    assert level(operator) == "write"
    assert admin.patch(f"/api/members/{viewer.id}", {"assign": "all"})["member"]["assign"] is None
    assert "key" not in str(admin.get("/api/members"))


def test_an_agent_has_its_own_level_or_the_default_and_its_key_ends_with_it(company):
    agent = company.agent(level=None)
    assert level(agent) == "none"
    company.owner.patch("/api/company", {"defaultAgentLevel": "read"})
    assert level(agent) == "read"
    assert company.change(agent, level="write", name="New")["command"] == "sleep 600"
    assert agent.post(f"/api{INSERT[0]}", INSERT[1])[0]["created_by_kind"] == "agent"
    assert [row["details"] for row in company.audit("set_agent_grant")] == [
        {"agentId": agent.id, "level": "write"}
    ]
    assert agent.token not in str(company.owner.get("/api/agents"))
    company.change(agent, status="terminated")
    refused(agent, "/tables", None, "forbidden: unauthenticated", 401)
    company.owner.patch(f"/api/agents/{agent.id}", {"status": "active"}, 409)


def test_agents_and_members_for_apps_only_reach_nothing_else(company):
    paths = company.owner.get("/openapi.json")["paths"]
    theirs = ("/api/apps", "/api/app-tasks", "/api/tables", "/api/access", "/api/auth", "/api/health")
    closed = [
        (method, path)
        for path, operations in paths.items()
        for method, operation in operations.items()
        if "security" in operation and not path.startswith(theirs)
    ]
    assert {("get", "/api/tasks"), ("get", "/api/secrets"), ("post", "/api/agents")} <= set(closed)
    agent, person = company.agent(level="schema"), company.person(appsOnly=True)
    for client in (agent, person):
        for method, path in closed:
            assert client.http.request(method, path, json={}).status_code == 403, (method, path)
        with client.socket("/ws/events") as socket, pytest.raises(ConnectionClosed) as ended:
            socket.recv(10)
        assert ended.value.rcvd.code == 4403
        assert len(client.get("/api/tables")) == 1
    assert person.get("/api/auth/me")["user"]["appsOnly"]
    agent.post("/api/auth/api-keys", status=403)


def test_a_company_is_unreachable_from_another(company, server):
    agent, person, outsider = company.agent(), company.person(), server.client.new_workspace()
    company.publish()
    for path in ("/tables/tickets", "/apps/desk", "/apps/desk/runtime"):
        refused(outsider, path, None, "not_found: …")
    outsider.patch(f"/api/agents/{agent.id}", {"level": "schema"}, 404)
    refused(outsider, "/groups", {"name": "x", "memberIds": [person.id]}, "invalid: There is no member…")
    assert outsider.get("/api/audit")["rows"] == []
    own, other = company.owner.headers["X-Workspace-Id"], outsider.headers["X-Workspace-Id"]
    assert outsider.post("/api/tables/tickets/rows/count", {"companyId": own}) == {"count": 2}  # it owns both
    refused(person, f"/tables?companyId={other}", None, "forbidden: You don't belong to that company.")
    refused(Client(server.url, None), "/apps", None, "forbidden: unauthenticated", 401)
