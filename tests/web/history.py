"""Finished tasks and long logs, written straight to the database."""

import psycopg

from optio.db.tables import Run

TITLES = [
    "Retry failed webhook deliveries with backoff",
    "Fix the flaky checkout test",
    "Add an index for the orders search",
    "Upgrade to React 19",
    "Round tax once for each order",
    "Remove the legacy coupon endpoint",
    "Document the refunds API",
    "Cache the product feed for five minutes",
    "Show a clear error for expired cards",
    "Move image resizing to a worker",
    "Stop logging customers' addresses",
]

_DEFAULTS = {
    column.name: str(column.default.arg)
    for column in Run.__table__.columns
    if column.default and column.default.is_scalar
}
_TASKS = f"""
    WITH made AS (
        INSERT INTO runs (
            {", ".join(_DEFAULTS)},
            id, workspace_id, kind, lane, title, prompt, agent_type, options, priority, max_retries,
            budget_usd, state, definition_id, repo_url, pr_url, pr_number, pr_state, error_message,
            result_summary, cost_usd, input_tokens, output_tokens, created_at, started_at, completed_at
        )
        SELECT {", ".join(map(repr, _DEFAULTS.values()))},
            gen_random_uuid(), %(workspace)s, %(kind)s, 'history', title, title || repeat('. Test it', 20),
            (ARRAY['claude-code', 'codex', 'claude-code', 'gemini', 'claude-code'])[1 + n %% 5],
            '{{}}', 100, 3, 25, CASE WHEN fails THEN 'failed' ELSE 'completed' END,
            CAST(%(definition)s AS uuid), repo, repo || '/pull/' || number, number,
            CASE WHEN repo IS NULL THEN NULL WHEN fails THEN 'closed' ELSE 'merged' END,
            CASE WHEN fails AND repo IS NULL THEN 'The agent reached its limit of turns.'
                WHEN fails THEN 'The pull request was closed without a merge.' END,
            CASE WHEN NOT fails THEN 'Nothing needs a person.' END,
            round(CAST(0.1 + 4 * random() ^ 3 AS numeric), 4), 480000, 9000,
            made_at, made_at, made_at + (60 + n %% 7 * 47) * interval '1 second'
        FROM (SELECT CAST(%(titles)s AS text[]) AS titles, CAST(%(repos)s AS text[]) AS repos) AS given,
            generate_series(1, %(count)s) AS n,
            LATERAL (
                SELECT titles[1 + n %% cardinality(titles)] AS title, n %% 9 = 4 AS fails,
                    repos[1 + n * 7 / 4 %% greatest(1, cardinality(repos))] AS repo,
                    CASE WHEN cardinality(repos) > 0 THEN %(count)s + 10 - n END AS number,
                    now() - interval '1 day' * %(days)s * (n - random()) / %(count)s AS made_at
            ) AS each
        RETURNING *
    )
    INSERT INTO spend (
        id, workspace_id, run_id, turn_id, repo_url, definition_id, agent_type, model,
        input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, cost_usd, created_at
    )
    SELECT gen_random_uuid(), workspace_id, id, id, repo_url, definition_id, agent_type, 'a-model',
        input_tokens, 0, 0, output_tokens, cost_usd, created_at
    FROM made
"""
_LOG = """
    INSERT INTO logs (run_id, seq, log_type, content, timestamp)
    SELECT %s, n, 'text', 'line ' || n || ' of the build' || repeat(' and more', n %% 23), now()
    FROM generate_series(1, %s) AS n
"""


def add_tasks(server, client, count, *, repos=(), days=30, definition=None, titles=TITLES):
    """Spread over the last days, each with one row in the ledger. One in nine has failed."""
    values = {
        "workspace": client.get("/api/auth/me")["user"]["workspaceId"],
        "kind": "repo-task" if repos else "workflow-run",
        "count": count,
        "repos": list(repos),
        "days": days,
        "definition": definition,
        "titles": titles,
    }
    with psycopg.connect(server.database_url) as database:
        database.execute(_TASKS, values)


def add_log(server, task_id, lines):
    with psycopg.connect(server.database_url) as database:
        database.execute(_LOG, [task_id, lines])
