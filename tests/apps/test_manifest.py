"""What a manifest may say, and the inputs that a template takes."""

import re

import pytest
from pydantic import ValidationError

from optio.domain.apps.errors import failure_of
from optio.domain.apps.manifest import Manifest, Template
from optio.domain.errors import Invalid
from tests.apps.support import CHAT, DRAFT_REPLY, manifest


def changed(**parts):
    return manifest({"t": DRAFT_REPLY | parts})


def tone(**declared):
    return changed(inputs={"tone": declared})


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (manifest(decisions={}), "decisions"),
        (manifest(tables=[{"name": "tickets", "x": 1}]), "tables.0.x"),
        (changed(model="x"), "tasks.t.model"),
        (tone(type="text", max_length=5), "max_length"),
        (tone(type="text", maxLength="5"), "maxLength"),
        (tone(type="text", maxLength=201), "maxLength"),
        (tone(type="number", min=True), "min"),
        (tone(type="number", min=2, max=1), "min is above max"),
        (tone(type="choice", options=[]), "options"),
        (tone(type="choice", options=["x" * 101]), "options"),
        (manifest(name=" \u3000"), "name"),
        (manifest(slug="desk\n"), "slug"),
        (manifest(icon="x" * 17), "icon"),
        (manifest(surfaces=["widget"]), "surfaces"),
        (manifest(tables=[{"name": "tickets"}] * 2), "named twice"),
        (manifest(tables=[]), "which is not in tables"),
        (manifest({f"t{n}": CHAT for n in range(11)}), "tasks"),
        (manifest({"Bad": CHAT}), "tasks.Bad"),
        (changed(title="x" * 201), "title"),
        (changed(instructions="x" * 4001), "instructions"),
        (changed(table=None), "come together"),
        (changed(fields=["subject", "user"]), "reserved"),
        (changed(fields=[f"f{n}" for n in range(21)]), "fields"),
        (changed(writes=["secret"]), "writes names secret"),
        (changed(inputs={f"i{n}": {"type": "text"} for n in range(6)}), "inputs"),
        (changed(title="{{}}"), '^unknown placeholder {{}} in task "t" title$'),
        (
            changed(instructions="{{ row.secret }}"),
            '^unknown placeholder {{ row.secret }} in task "t" instructions$',
        ),
    ],
)
def test_a_breach_is_refused_and_named(given, said):
    with pytest.raises(ValidationError) as error:
        Manifest.model_validate(given)
    assert re.search(said, failure_of(error.value).message)


def test_text_is_trimmed_then_measured_in_code_points_and_defaults_are_filled():
    inputs = {"tone": {"type": "text"}, "n": {"type": "number"}}
    stored = Manifest.model_validate(
        changed(title=f" {'😀' * 200}\x85", agent="\u200b", inputs=inputs)
    ).model_dump()
    assert stored["tasks"]["t"]["title"] == "😀" * 200
    assert stored["tasks"]["t"]["inputs"] == {
        "tone": {"type": "text", "maxLength": 200},
        "n": {"type": "number", "min": None, "max": None},
    }
    assert Manifest.model_validate(stored).model_dump() == stored
    assert "tasks" not in Manifest.model_validate(manifest({})).model_dump()


INPUTS = {
    "c": {"type": "choice", "options": ["a", "b"]},
    "n": {"type": "number", "min": 1.0, "max": 2.5},
    "t": {"type": "text", "maxLength": 2},
}
GOOD = {"t": " 😀😀\n", "n": 2.5, "c": "a"}


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (None, "task inputs must be an object"),
        ({"x": 1}, 'task input "x" is not declared'),
        ({"t": 1}, 'task input "c" is required'),
        (GOOD | {"c": "A"}, 'task input "c" must be one of: a, b'),
        *((GOOD | {"n": value}, 'task input "n" must be a number') for value in ("1", True, None)),
        (GOOD | {"n": 0.9}, 'task input "n" must be at least 1'),
        (GOOD | {"n": 3}, 'task input "n" must be at most 2.5'),
        (GOOD | {"t": None}, 'task input "t" must be text'),
        *((GOOD | {"t": value}, 'task input "t" must be 1 to 2 characters') for value in (" ", "abc")),
    ],
)
def test_inputs_are_exactly_those_declared(given, said):
    template = Template.model_validate(CHAT | {"inputs": INPUTS})
    assert list(template.accept(GOOD).items()) == [("c", "a"), ("n", 2.5), ("t", "😀😀")]
    with pytest.raises(Invalid) as error:
        template.accept(given)
    assert str(error.value) == said
