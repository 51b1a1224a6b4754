"""A definition's parameters, and the JSON Schema that describes them."""

import signal
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator

from optio.domain.encoding import from_json
from optio.domain.errors import Invalid
from optio.domain.templates import names_in
from optio.domain.text import cut
from optio.domain.values import storable

Params = dict[str, Any]
MAX_CHECK_S = 1

_ADMITTING_OTHERS = {
    *("additionalProperties", "patternProperties", "unevaluatedProperties"),
    *("$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas"),
}
"""With one of these, a schema has its own say on names outside its `properties`."""


def _schema(schema: dict[str, Any]) -> dict[str, Any]:
    import jsonschema  # slow to import, and most definitions have no schema

    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise Invalid(f"is not a JSON Schema: at {error.json_path}, {cut(error.message, 300)}") from None
    return schema


ParamsSchema = Annotated[dict[str, Any], AfterValidator(_schema)]


def checked_params(given: Params, schema: dict[str, Any] | None) -> Params:
    """With defaults filled in, and with text read as the number or boolean that the schema asks for."""
    if not schema:
        return given
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    params = dict(given)
    for name, rule in schema.get("properties", {}).items():
        if isinstance(rule, dict) and params.get(name) is None and "default" in rule:
            params[name] = rule["default"]
        elif isinstance(rule, dict) and isinstance(params.get(name), str):
            params[name] = _from_text(params[name], rule.get("type"))
    validator = jsonschema.Draft202012Validator(schema, registry=Registry())  # an empty one fetches no URL
    try:
        with _giving_up_after(MAX_CHECK_S):
            problem = jsonschema.exceptions.best_match(validator.iter_errors(params))
    except TimeoutError:
        raise Invalid(
            f"Checking the parameters against paramsSchema took over {MAX_CHECK_S} s. "
            "Simplify it: a pattern with a repeat inside a repeat is the usual cause."
        ) from None
    except (Unresolvable, RecursionError):
        raise Invalid("paramsSchema has a $ref that leads outside it, or round in a circle.") from None
    if problem:
        where = ".".join(map(str, problem.absolute_path))
        raise Invalid(f"{f'Parameter {where}' if where else 'Parameters'}: {cut(problem.message, 300)}.")
    return params


@contextmanager
def _giving_up_after(cpu_seconds: float) -> Iterator[None]:
    """A pattern that backtracks holds the whole process, and only a signal interrupts it."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def accepted(offered: dict[str, str], schema: Mapping[str, Any] | None) -> dict[str, str]:
    """Of the parameters that a trigger supplies unasked, those that the schema has room for."""
    if schema and schema.get("additionalProperties") is False:
        return {name: value for name, value in offered.items() if name in schema.get("properties", {})}
    return offered


def refuse_undeclared(given: Params, schema: Mapping[str, Any] | None, *templates: str) -> None:
    """From a person, a name that neither the schema nor a template has is a slip."""
    if not schema or "properties" not in schema or not _ADMITTING_OTHERS.isdisjoint(schema):
        return
    known = {*schema["properties"], *schema.get("required", ())}.union(*map(names_in, templates))
    for name in given:
        if name not in known:
            raise Invalid(f"The task has no parameter {cut(name, 100)!r}.{did_you_mean(name, known)}")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean {guess}?" for guess in get_close_matches(name, known, n=1))


def _from_text(text: str, wanted: object) -> Any:
    """Forms and command lines have only text."""
    if wanted in ("integer", "number", "boolean", "array", "object"):
        with suppress(ValueError):
            return storable(from_json(text.lower() if wanted == "boolean" else text))
    return text
