"""Joins what a repo's settings, its rulesets and its classic branch protection ask of a merge."""

from optio.domain.encoding import Json
from optio.domain.pulls import MergeMethod, Rules

_SWITCHES = {
    MergeMethod.SQUASH: "allow_squash_merge",
    MergeMethod.MERGE: "allow_merge_commit",
    MergeMethod.REBASE: "allow_rebase_merge",
}
_DEMANDS = {
    "require_code_owner_review": "a code owner's approval",
    "require_code_owner_reviews": "a code owner's approval",
    "require_last_push_approval": "an approval of the latest push",
    "required_review_thread_resolution": "resolved conversations",
    "required_conversation_resolution": "resolved conversations",
    "required_signatures": "signed commits",
    "required_deployments": "a deployment",
    "code_scanning": "code scanning results",
    "workflows": "required workflows",
    "merge_queue": "the merge queue",
    "update": "the right to update the base",
    "lock_branch": "an unlocked base",
}


def combine(repo: Json, rulesets: list[Json], classic: Json) -> Rules:
    parameters = [rule.get("parameters") or {} for rule in rulesets]
    parameters.append(classic.get("required_pull_request_reviews") or {})
    active = [rule["type"] for rule in rulesets]
    active += [name for name, rule in classic.items() if isinstance(rule, dict) and rule.get("enabled")]
    active += [name for each in parameters for name, value in each.items() if value is True]

    checks = [check["context"] for each in parameters for check in each.get("required_status_checks", ())]
    checks += (classic.get("required_status_checks") or {}).get("contexts", ())

    def is_allowed(method: MergeMethod) -> bool:
        return (
            repo.get(_SWITCHES[method], True)  # not shown to every token
            and all(method in each.get("allowed_merge_methods", MergeMethod) for each in parameters)
            and not (method is MergeMethod.MERGE and "required_linear_history" in active)
        )

    return Rules(
        methods=tuple(filter(is_allowed, _SWITCHES)),
        approvals=max(each.get("required_approving_review_count", 0) for each in parameters),
        checks=tuple(dict.fromkeys(checks)),
        others=tuple(dict.fromkeys(_DEMANDS[name] for name in active if name in _DEMANDS)),
    )
