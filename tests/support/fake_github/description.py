"""Holds the fake to GitHub's published OpenAPI description."""

from functools import cache, reduce

import msgspec
from jsonschema import Draft4Validator

from optio.programs import NpmPackage

PACKAGE = NpmPackage(
    "@octokit/openapi",
    "24.0.0",
    "sha512-KIpEIm6oND1tyTT3m/xyJZVJuduifs9BKLevaIjm+MBheg4ossTzLrx2leNgJoXccoIx5SjGGH/Esu/yecjirg==",
)
BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


class Violation(AssertionError):
    pass


class Description:
    def __init__(self, package_folder):
        self._document = msgspec.json.decode((package_folder / "generated/ghes-3.19.json").read_bytes())
        self._component = cache(lambda reference: self._plain(self._follow({"$ref": reference})))

    def check_request(self, method, template, query, body):
        operation = self._document["paths"][template][method.lower()]
        known = {self._follow(parameter)["name"] for parameter in operation.get("parameters", ())}
        if unknown := set(query) - known - {"after"}:  # a cursor, which only its links tell of
            raise Violation(f"{method} {template} has no parameter {unknown}")
        if body is not None:
            schema = self._schema(operation["requestBody"])
            _fill(schema, body)  # for its refusal of unknown fields
            _check(schema, body, f"the request to {method} {template}")

    def answer(self, method, template, status, facts):
        """`facts`, with blanks in the required fields that it omits. Raises unless that is valid."""
        responses = self._document["paths"][template][method.lower()]["responses"]
        if str(status) in responses:
            if "content" not in self._follow(responses[str(status)]):
                return None
            schema = self._schema(responses[str(status)])
        elif status >= 300:  # what any call can get, such as a 401, is not listed for each
            schema = self._component("#/components/schemas/basic-error")
        else:
            raise Violation(f"{method} {template} never answers {status}")
        _check(schema, whole := _fill(schema, facts), f"the {status} from {method} {template}")
        return whole

    def whole(self, name, facts):
        return _fill(self._component(f"#/components/schemas/{name}"), facts)

    def _schema(self, message):
        return self._plain(self._follow(message)["content"]["application/json"]["schema"])

    def _follow(self, node):
        return reduce(dict.get, node["$ref"].split("/")[1:], self._document) if "$ref" in node else node

    def _plain(self, node):
        """OpenAPI's dialect as plain JSON Schema, with references written out."""
        if isinstance(node, list):
            return [self._plain(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return self._component(node["$ref"])
        plain = {key: self._plain(value) for key, value in node.items()}
        if plain.get("nullable") is True and "allOf" in plain:
            return {"nullable": True, "anyOf": [{"type": "null"}, plain]}
        if plain.get("nullable") is True and "type" in plain:
            plain["type"] = [plain["type"], "null"]
            if "enum" in plain:
                plain["enum"].append(None)
        return plain


def _check(schema, value, what):
    for error in Draft4Validator(schema).iter_errors(value):
        raise Violation(f"{what} is wrong at {error.json_path}: {error.message[:300]}")


def _fill(schema, value):
    if isinstance(value, list):
        return [_fill(schema.get("items", {}), item) for item in value]
    if not isinstance(value, dict):
        return value
    shapes = schema.get("oneOf", [schema])
    schema = next((shape for shape in shapes if shape.get("type") != "string"), shapes[0])
    if "allOf" in schema or "anyOf" in schema:  # one of many shapes, so it is given whole
        return value
    fields = schema.get("properties", {})
    if unknown := value.keys() - fields.keys():
        raise Violation(f"GitHub describes no field {unknown} beside {list(fields)[:5]}")
    blanks = {name: _blank(fields[name]) for name in schema.get("required", ()) if name not in value}
    return blanks | {name: _fill(fields[name], item) for name, item in value.items()}


def _blank(schema):
    schema = schema.get("oneOf", [schema])[0]
    if schema.get("nullable"):
        return None
    if "enum" in schema:
        return schema["enum"][0]
    return _fill(schema, {}) if schema["type"] == "object" else BLANKS[schema["type"]]
