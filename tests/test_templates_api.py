"""Stored prompt templates."""

TEMPLATES = "/api/prompt-templates"


def named(optio, **fields):
    return optio.post(f"{TEMPLATES}/named", {"name": "bump", **fields}, 201)["template"]["id"]


def test_named_templates_are_listed_changed_and_previewed(optio):
    schema = {"properties": {"level": {"default": "minor"}}, "required": ["package"]}
    template = named(optio, template="Bump {{package}}", kind="task", paramsSchema=schema)
    named(optio, name="other", template="Report", kind="job")
    assert [one["id"] for one in optio.get(TEMPLATES, kind="task")["templates"]] == [template]

    optio.patch(f"{TEMPLATES}/{template}", {"template": "{{package}} {{level}}{{#if x}}!{{/if}}"})
    preview = optio.post(f"{TEMPLATES}/{template}/preview", {"params": {"x": 1}})
    assert preview == {"rendered": "{{package}} minor!", "missing": ["package"]}

    assert "never closed" in optio.patch(f"{TEMPLATES}/{template}", {"template": "{{#if x}}"}, 400)["error"]
    assert "'other'" in optio.patch(f"{TEMPLATES}/{template}", {"name": "other"}, 400)["error"]
    assert (
        "kind" in optio.post(f"{TEMPLATES}/named", {"name": "a", "template": "a", "kind": "x"}, 400)["error"]
    )
    optio.new_workspace().delete(f"{TEMPLATES}/{template}", 404)
    optio.delete(f"{TEMPLATES}/{template}", 204)


def test_an_agent_gets_the_repos_wrapper_else_the_default_else_the_built_in(optio, github):
    repo = optio.add_repo(github)

    def first_line_told():
        task = optio.submit(repo, "head -n 1", allowNoChange=True, title="Tidy")
        optio.wait_for(task, "completed")
        return optio.logs(task)[0]

    built_in = optio.get(f"{TEMPLATES}/effective", repoUrl=repo.url)
    assert built_in["id"] == "builtin"
    assert built_in["template"] == optio.get(f"{TEMPLATES}/builtin-default")["template"]
    assert first_line_told().startswith("You are working alone")

    optio.post(TEMPLATES, {"template": "Replaced"})
    optio.post(TEMPLATES, {"template": "Default for {{TASK_TITLE}}"})
    optio.post(TEMPLATES, {"template": "Review", "isReview": True})
    assert first_line_told() == "Default for Tidy"

    optio.post(TEMPLATES, {"template": "Own", "repoUrl": repo.url})
    assert optio.get(f"{TEMPLATES}/effective", repoUrl=repo.url)["id"] == repo.id
    assert first_line_told() == "Own"
    assert "autoMerge" in optio.post(TEMPLATES, {"template": "x", "autoMerge": True}, 400)["error"]


def test_a_template_in_use_is_protected(optio, github):
    optio.set_secret("DEPLOY_KEY", "made-up-value")
    member = optio.new_member("member")
    template = named(member, template="Bump {{package}}", defaultAgentType="command")
    fields = {"name": "bump", "prompt": "Unused", "promptTemplateId": template, "command": "true"}
    fields |= {"repoUrl": optio.add_repo(github).url, "secrets": ["DEPLOY_KEY"]}
    blueprint = optio.post("/api/task-configs", fields)["taskConfig"]["id"]
    assert optio.task(optio.run(blueprint, package="ruff"))["prompt"] == "Bump ruff"

    member.patch(f"{TEMPLATES}/{template}", {"template": "Something else"}, 403)
    assert "'bump'" in optio.delete(f"{TEMPLATES}/{template}", 409)["error"]

    member.post(TEMPLATES, {"template": "Mine"}, 403)
    member.post(f"{TEMPLATES}/named", {"name": "default", "template": "Mine"}, 400)
    optio.post(TEMPLATES, {"template": "Ours"})
    default = f"{TEMPLATES}/{optio.get(f'{TEMPLATES}/effective')['id']}"
    member.patch(default, {"template": "Mine"}, 403)
    member.delete(default, 403)
