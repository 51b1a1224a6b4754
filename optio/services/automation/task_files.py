"""Making a workspace match a file of repos, templates and definitions, and writing such a file."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError
from sqlalchemy import select

from optio.db.database import Queries, Transaction
from optio.db.tables import Definition, PromptTemplate, Repo, Trigger
from optio.domain.access import Caller, Role
from optio.domain.addresses import GitPlatform, parse_repo
from optio.domain.definitions import SETTINGS_OF, Blueprint, DefinitionType, canonical
from optio.domain.encoding import Json
from optio.domain.errors import Conflict, Invalid, InvalidAt
from optio.domain.params import did_you_mean
from optio.domain.repos import RepoSettings
from optio.domain.triggers import AnyTrigger, TriggerSettings, Webhook
from optio.domain.values import AnyCase, Branch, Record, RepoUrl
from optio.services.accounts.vault import Vault
from optio.services.automation import definitions, templates, triggers
from optio.services.automation.templates import TemplateSettings
from optio.services.pulls import repos

Path = tuple[str | int, ...]

_TRIGGER = TypeAdapter[TriggerSettings](AnyTrigger)


class RepoEntry(RepoSettings):
    repo_url: RepoUrl
    git_platform: Annotated[GitPlatform, AnyCase] | None = None
    default_branch: Branch | None = None


class Change(Record):
    action: Literal["created", "changed", "removed"]
    what: str
    name: str
    fields: dict[str, tuple[Any, Any]] = Field(default_factory=dict)
    """Each with its old value and its new one."""
    hook_path: str | None = None
    secret: str | None = None


class Applying:
    """Applies one file in one transaction, and notes what it changes."""

    def __init__(self, tx: Transaction, vault: Vault, caller: Caller) -> None:
        self._tx, self._vault, self._caller = tx, vault, caller
        self._seen: set[tuple[str, str]] = set()
        self.changes: list[Change] = []

    async def apply(self, file: Json) -> None:
        # In this order, because a task may need a repo's host and a template.
        sections = {"repos": self._repo, "templates": self._template, "tasks": self._task}
        _refuse_unknown((), file, sections)
        for section, apply_entry in sections.items():
            for path, entry in _entries((section,), file.get(section)):
                with _at(path):
                    await apply_entry(path, entry)

    async def _repo(self, path: Path, entry: Json) -> None:
        tx, caller = self._tx, self._caller
        _refuse_unknown(path, entry, _keys(RepoEntry))
        wanted = RepoEntry.model_validate(entry)
        address, old = parse_repo(wanted.repo_url), await repos.find(tx, caller.workspace_id, wanted.repo_url)
        wanted.git_platform = await repos.platform_for(tx, caller.workspace_id, address, wanted.git_platform)
        wanted.default_branch = wanted.default_branch or (old.default_branch if old else None)
        if self._note("repo", wanted.repo_url, _repo_entry(old) if old else None, _written(wanted)):
            caller.require(Role.ADMIN, "Changing a repo")
            settings = RepoSettings.model_validate(wanted.model_dump())
            if old:
                await repos.change(
                    tx, caller, old.id, settings.model_dump(), default_branch=wanted.default_branch
                )
            else:
                columns = {"git_platform": wanted.git_platform, "default_branch": wanted.default_branch}
                await repos.add(
                    tx, caller, address, settings, full_name=address.full_name, is_private=False, **columns
                )

    async def _template(self, path: Path, entry: Json) -> None:
        tx, caller = self._tx, self._caller
        _refuse_unknown(path, entry, _keys(TemplateSettings))
        wanted = TemplateSettings.model_validate(entry)
        old = await self._named_template(wanted.name)
        if not self._note("template", wanted.name, _template_entry(old) if old else None, _written(wanted)):
            return
        if old:
            await templates.replace(tx, caller, await templates.get(tx, caller, old.id, lock=True), wanted)
        elif templates.DEFAULT_NAMES.get(wanted.kind) == wanted.name:
            await templates.set_default(tx, caller, wanted.kind, wanted.template)
        else:
            await templates.create(tx, caller, wanted)

    async def _task(self, path: Path, entry: Json) -> None:
        tx, caller, fields = self._tx, self._caller, canonical(entry)
        has_repo = "repoUrl" in fields or "repoUrls" in fields
        inferred = DefinitionType.BLUEPRINT if has_repo else DefinitionType.STANDALONE
        fields["type"] = str(fields.get("type", inferred)).strip().lower()
        if fields["type"] not in list(DefinitionType):
            raise InvalidAt((*path, "type"), f"must be {' or '.join(DefinitionType)}")
        record = SETTINGS_OF[fields["type"]]
        _refuse_unknown(
            path, fields, {*_keys(record), "triggers", *(["template"] if record is Blueprint else [])}
        )
        if name := fields.pop("template", None):
            if not (named := await self._named_template(name)):
                raise InvalidAt((*path, "template"), f"There is no template named {name!r}.")
            fields = {"prompt": named.template} | fields | {"promptTemplateId": named.id}
        wanted = record.model_validate(fields)
        old = await self._named_definition(wanted.type, wanted.name)
        if old and "enabled" not in fields:
            wanted.enabled = old.settings.enabled
        is_changed = self._note(
            wanted.type, wanted.name, _written(old.settings) if old else None, _written(wanted)
        )
        definition = old or await definitions.create(tx, caller, wanted)
        if old and is_changed:
            definition = await definitions.replace(tx, caller, old, wanted)
        if "triggers" in entry:
            await self._triggers((*path, "triggers"), entry["triggers"], definition)

    async def _triggers(self, path: Path, entries: object, definition: Definition) -> None:
        tx, caller = self._tx, self._caller
        wanted = []
        for place, entry in _entries(path, entries):
            _refuse_unknown(place, entry, _keys(Webhook))
            with _at(place):
                wanted.append((place, entry, _TRIGGER.validate_python(entry)))
        known = _by_name(await triggers.listing(tx, definition))
        kept = {(settings.name or settings.type, settings.type) for *_, settings in wanted}
        for name, trigger in list(known.items()):
            if (name, trigger.type) not in kept:
                await triggers.remove(tx, caller, definition, known.pop(name))
                self.changes.append(
                    Change(action="removed", what="trigger", name=f"{definition.name}/{name}")
                )
        for place, entry, settings in wanted:
            old = known.get(settings.name or settings.type)
            if old and "enabled" not in entry:
                settings.enabled = old.settings.enabled
            with _at(place):
                await self._trigger(definition, old, settings)

    async def _trigger(self, definition: Definition, old: Trigger | None, wanted: TriggerSettings) -> None:
        tx, vault, caller = self._tx, self._vault, self._caller
        name, entry = f"{definition.name}/{wanted.name or wanted.type}", _written(wanted)
        secret = wanted.config.secret if isinstance(wanted, Webhook) else None
        if old and secret:
            definitions.require_editor(caller, definition.settings)  # or a dry run would confirm a guess
            entry |= {"secret": "(new)"} if secret != triggers.secret_of(vault, old) else {}
        if self._note("trigger", name, _written(old.settings) if old else None, entry):
            saved = await (
                triggers.replace(tx, vault, caller, definition, old, wanted)
                if old
                else triggers.create(tx, vault, caller, definition, wanted)
            )
            self.changes[-1].hook_path = (
                saved.trigger.path if not old or old.path != saved.trigger.path else None
            )
            self.changes[-1].secret = None if secret else saved.secret

    async def _named_template(self, name: object) -> PromptTemplate | None:
        return next(
            (row for row in await templates.listing(self._tx, self._caller) if row.name == name), None
        )

    async def _named_definition(self, of_type: DefinitionType, name: str) -> Definition | None:
        own = select(Definition).where(Definition.workspace_id == self._caller.workspace_id)
        named = own.where(Definition.type == of_type, Definition.name == name)
        return await self._tx.first(named.with_for_update(key_share=True))

    def _note(self, what: str, name: str, old: Json | None, new: Json) -> bool:
        """Returns whether there is anything to do."""
        if (what, name) in self._seen:
            raise Invalid(f"The file already has a {what} {name!r}. Give each a name of its own.")
        self._seen.add((what, name))
        if old is None:
            self.changes.append(Change(action="created", what=what, name=name))
        elif old != new:
            fields = {key: (old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}
            self.changes.append(Change(action="changed", what=what, name=name, fields=fields))
        return old != new


async def export(db: Queries, caller: Caller) -> Json:
    named = await templates.listing(db, caller)
    tasks = []
    for of_type in DefinitionType:
        for definition in await definitions.listing(db, caller, of_type):
            entry = {"name": definition.name} | _written(definition.settings)
            if template_id := entry.pop("promptTemplateId", None):
                entry["template"] = next(row.name for row in named if str(row.id) == template_id)
            own = _by_name(await triggers.listing(db, definition))
            entry["triggers"] = [_trigger_entry(name, trigger) for name, trigger in own.items()]
            tasks.append(entry)
    return {
        "repos": [_repo_entry(repo) for repo in await repos.listing(db, caller)],
        "templates": [_template_entry(template) for template in named],
        "tasks": sorted(tasks, key=lambda entry: entry["name"]),
    }


def _written(record: Record) -> Json:
    return record.model_dump(mode="json", exclude_defaults=True)


def _repo_entry(repo: Repo) -> Json:
    own = {"repoUrl": repo.repo_url, "gitPlatform": repo.git_platform, "defaultBranch": repo.default_branch}
    return {key: value for key, value in own.items() if value} | _written(repo.settings)


def _template_entry(template: PromptTemplate) -> Json:
    return _written(TemplateSettings.model_validate(template))


def _trigger_entry(name: str, trigger: Trigger) -> Json:
    entry: Json = (
        ({} if name == trigger.type else {"name": name}) | {"type": trigger.type} | _written(trigger.settings)
    )
    if not trigger.sealed_secret:
        entry.get("config", {}).pop("path", None)  # the path is then the secret
    return entry


def _by_name(newest_first: list[Trigger]) -> dict[str, Trigger]:
    """One with no name goes by its type, and a second of that type by a number as well."""
    named = {trigger.name: trigger for trigger in newest_first[::-1] if trigger.name}
    for trigger in newest_first[::-1]:
        if not trigger.name:
            names = (
                trigger.type,
                *(f"{trigger.type}-{number}" for number in range(2, len(newest_first) + 2)),
            )
            named[next(name for name in names if name not in named)] = trigger
    return named


def _keys(record: type[Record]) -> set[str]:
    return {field.alias or name for name, field in record.model_fields.items()}


def _refuse_unknown(path: Path, entry: Mapping[str, Any], known: Collection[str]) -> None:
    """The API ignores unknown keys, but in a file one is a slip."""
    for key in entry:
        if key not in known:
            raise InvalidAt((*path, key), f"There is no such field here.{did_you_mean(key, known)}")


def _entries(path: Path, entries: object) -> Iterator[tuple[Path, Json]]:
    if not isinstance(entries, list | None):
        raise InvalidAt(path, "must be a list, with a dash before each entry")
    for index, entry in enumerate(entries or []):
        if not isinstance(entry, dict):
            raise InvalidAt((*path, index), "must be a mapping of fields to values")
        yield (*path, index), entry


@contextmanager
def _at(path: Path) -> Iterator[None]:
    try:
        yield
    except InvalidAt:
        raise
    except ValidationError as error:
        problem = error.errors()[0]
        # Pydantic also names the branch of a union that it took, which the file does not.
        inside = [
            part for index, part in enumerate(problem["loc"]) if not _is_tag(problem["loc"], index, path)
        ]
        raise InvalidAt((*path, *inside), problem["msg"].removeprefix("Value error, ")) from None
    except (Invalid, Conflict) as error:
        raise InvalidAt(path, str(error)) from None


def _is_tag(location: Path, index: int, path: Path) -> bool:
    return (index == 0 and "triggers" in path) or (index == 2 and location[0] == "mcpServers")
