"""No request, however odd, gets a 500. `OPTIO_FUZZ_EXAMPLES=100` looks harder.

The API runs with no worker, so nothing that is accepted is ever started. Every address in a request is
replaced by one of the fake GitHub's, and the API's proxy is a socket that must hear nothing.
"""

import os
import re
import select
import socket
import subprocess
import sys
from contextlib import suppress
from itertools import product
from random import Random
from urllib.parse import quote

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode

from tests.support.furnished import Furnished, routes
from tests.support.server import Server

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("OPTIO_FUZZ_EXAMPLES", 5))
ONCE = {"Connection": "close"}  # after a 500, the server would close it under the next request
ODD = [
    *(None, True, -1, 2**31, 2**63, 1e308, "", " ", "NaN", "1e999999", "²", "%_\\", "é" * 9000),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", [], [None], [[]], {}, {"": {"": []}}),
]


@pytest.fixture(scope="module")
def api(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("api")
    command = [sys.executable, "-m", "tests.chaos.servers", folder]
    with (
        socket.create_server(("127.0.0.1", 0)) as proxy,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as servers,
    ):
        try:
            address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
            own = {"HTTP_PROXY": address, "HTTPS_PROXY": address, "NO_PROXY": "127.0.0.1"}
            own["OPTIO_DATABASE_URL"] = servers.stdout.readline().split()[0]
            with Server(folder, "api", **own, **model.settings) as server:
                yield server
            assert not select.select([proxy], [], [], 0)[0], "Optio tried to reach the outside."
        finally:
            servers.terminate()


class Fuzzer:
    def __init__(self, api, github):
        self.place, self.failures, self.statuses = Furnished(api.client.new_workspace(), github), {}, []
        schema = schemathesis.openapi.from_dict(api.client.get("/openapi.json"))
        operations = [result.ok() for result in schema.get_all_operations()]
        # Whatever ends something comes last, and the parts before their whole.
        self.operations = sorted(
            operations, key=lambda each: ("DELETE" in each.label or "archive" in each.path, -len(each.path))
        )
        self.paths, self.schemas = schema.raw_schema["paths"], schema.raw_schema["components"]["schemas"]

    def pinned(self, value, key=""):
        key = key.lower()
        if isinstance(value, dict):
            return {name: self.pinned(item, str(name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self.pinned(item, key) for item in value]
        if isinstance(value, str) and ("url" in key or key == "scope") and value not in ("global", "user"):
            own = self.place.pull_url if key.startswith("pr") else self.place.repo.url
            return value if value.startswith(self.place.repo.url) else own
        return value

    def send(self, route, ids=None, query=None, body=None):
        method, path = route.split()
        ids = self.place.path_ids(route) | (ids or {})
        path = path.format(
            **{name: quote(str(value), "", errors="surrogatepass") for name, value in ids.items()}
        )
        query, body = self.pinned(self.place.query(route) | (query or {})), self.pinned(body)
        with (
            suppress(UnicodeEncodeError, httpx.InvalidURL),  # what the client cannot send
            self.place.owner.http.stream(method, path, params=query, json=body, headers=ONCE) as reply,
        ):
            if "event-stream" not in reply.headers.get("content-type", ""):
                reply.read()
            self.statuses.append(reply.status_code)
            if reply.status_code == 500:
                self.failures.setdefault(route, []).append(ascii((ids, query, body))[-400:])

    def fields(self, schema):
        """The names in a request's body."""
        if "$ref" in schema:
            return self.fields(self.schemas[schema["$ref"].rpartition("/")[2]])
        choices = schema.get("anyOf", []) + schema.get("oneOf", [])
        return set(schema.get("properties", ())).union(*map(self.fields, choices))

    def made_with(self, path):
        """The schema of the POST that makes what is at that path."""
        parent = re.sub("/(jobs|task-configs)$", "/tasks", path.rpartition("/")[0])
        post = self.paths.get(f"{parent}/named", self.paths.get(parent, {})).get("post")
        return post["requestBody"]["content"]["application/json"]["schema"] if post else {}

    def verify(self):
        accepted = sum(status < 300 for status in self.statuses)
        print(f"{len(self.statuses)} requests, of which {accepted} were accepted")
        assert not self.failures, "\n".join(f"{route} {sent[:3]}" for route, sent in self.failures.items())
        assert accepted > len(self.statuses) / 10


@pytest.fixture
def fuzzer(api, _github):
    return Fuzzer(api, _github)


def generate(fuzzer, operation):
    cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases)
    def send(case):
        route, query = operation.label, case.query if isinstance(case.query, dict) else {}
        body = case.body if isinstance(case.body, dict | list | str | int | float) else None
        fuzzer.send(route, case.path_parameters, query, body)
        fuzzer.send(route, None, query, body)
        if isinstance(body, dict) and (valid := fuzzer.place.body(route)):
            fuzzer.send(route, None, query, body | valid)

    with suppress(Unsatisfiable):
        send()


@pytest.mark.timeout(40 * EXAMPLES)
def test_requests_generated_from_the_description(fuzzer):
    for operation in fuzzer.operations:
        generate(fuzzer, operation)
    fuzzer.verify()


def spoiled(value, odd):
    """Each copy of the value in which one part is the odd one."""
    yield odd
    if isinstance(value, dict):
        yield from (value | {key: new} for key, item in value.items() for new in spoiled(item, odd))
    elif isinstance(value, list) and value:
        yield from ([new, *value[1:]] for new in spoiled(value[0], odd))


@pytest.mark.timeout(40 * EXAMPLES)
def test_valid_requests_with_one_odd_value(fuzzer):
    """The description says little of some bodies, and generated ones seldom pass every other check."""
    random = Random(0)
    for operation in fuzzer.operations:
        route, body = operation.label, fuzzer.place.body
        described = operation.definition.raw.get("requestBody", {}).get("content", {}).values()
        schemas = [each["schema"] for each in described]
        names = sorted(set().union(*map(fuzzer.fields, schemas)))
        if route.startswith("PATCH"):  # described as any object
            names = sorted({*names, *fuzzer.fields(fuzzer.made_with(operation.path))})
        changes = []
        for odd in ODD:
            changes += [{"ids": {name: odd}, "body": body(route)} for name in fuzzer.place.path_ids(route)]
            changes += [{"body": body(route) | {name: odd}} for name in names]
            changes += [{"body": each} for each in spoiled(body(route), odd)] if described else []
            if not isinstance(odd, list | dict):
                changes += [{"query": {each.name: odd}, "body": body(route)} for each in operation.query]
        for change in random.sample(changes, min(len(changes), 6 * EXAMPLES)):
            fuzzer.send(route, **change)
    fuzzer.verify()


def test_pages_with_odd_parameters(fuzzer):
    names = ["q", "state", "cursor", "limit", "days", "repoId", "since", "next", "type", "before", "offset"]
    odd = [(name, value) for name in names for value in ODD if not isinstance(value, list | dict)]
    random = Random(0)
    for route in routes():
        if re.match("GET /(?!api/|openapi|docs)", route):
            for name, value in random.sample(odd, min(len(odd), 3 * EXAMPLES)):
                fuzzer.send(route, query={name: value})
            for name, value in product(fuzzer.place.path_ids(route), (2**63, -1, "²")):
                fuzzer.send(route, {name: value})
    fuzzer.verify()
