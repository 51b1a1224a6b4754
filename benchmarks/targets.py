"""What each figure should be. The first pattern that matches its name counts."""

from fnmatch import fnmatch

PROMISES = {
    "*_lost*": 0,
    "*_out_of_order": 0,
    "two_workers_most_at_once": 20,
}
"""Past one of these, Optio is wrong and not merely slow."""

AT_LEAST = {"flood_lines_per_s": 40_000, "list_per_s": 1250}
AT_MOST = {
    "warm_start_ms": 50,
    "warm_turnaround_ms": 64,
    "cold_start_ms": 150,
    "burst_s": 11,
    "crowd_s": 13,
    "tail_ms": 3,
    "cron_late_s": 0.085,
    "cancel_ms": 100,
    "up_ready_ms": 3000,
    "api_and_worker_idle_shared_once_mb": 300,
    "*ls_ms": 300,
    "repo_*_start_ms": 300,
    "webhook_answer_ms": 20,
    "schedule_late_ms": 150,
    "gateway_anthropic_*": 5,
    "gateway_openai_*": 5,
    "gateway_core_percent": 100,
    "webhook_to_*_own_ms": 300,
    "idle_pulls_counted_per_hour": 10,
    "idle_pulls_percent_of_a_core": 5,
    "idle_pulls_added_mb": 200,
    "app_task_start_ms": 30,
    "data_page_*": 50,
    "status_to_on_change_ms": 100,
    "page_*": 50,
    "long_log_opens_ms": 500,
    "line_on_screen_ms": 100,
    "logs_after_a_killed_worker_ms": 10_000,
    "logs_after_a_restart_ms": 2000,
    "cancel_of_a_deaf_agent_ms": 6000,
    "*idle_percent*": 2,
}


def _of(figure, targets):
    return next((target for pattern, target in targets.items() if fnmatch(figure, pattern)), None)


def is_broken(figure, value):
    """The race gives -1 for an agent that was never stopped."""
    limit = _of(figure, PROMISES)
    return value > limit if limit is not None else (figure, value) == ("cancel_ms", -1)


def verdict(figure, value):
    if (least := _of(figure, AT_LEAST)) is not None:
        return f"target {least}" + ", missed" * (value < least)
    if (most := _of(figure, AT_MOST)) is not None:
        return f"target {most}" + ", missed" * (value > most)
    return ""
