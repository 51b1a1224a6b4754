import psycopg

from tests.web import history


def test_a_log_that_the_databases_statistics_know_nothing_of_is_read_by_the_page(server, optio):
    """PostgreSQL then expects one row, and a plan that goes over the page for each takes minutes."""
    history.add_tasks(server, optio, 2, definition=(job := optio.define("true")))
    old, new = (run["id"] for run in optio.get(f"/api/tasks/{job}/runs")["runs"])
    history.add_log(server, old, 10_000)
    with psycopg.connect(server.database_url) as database:
        database.execute("ANALYZE logs")
    history.add_log(server, new, 100_000)
    page = optio.get(f"/api/tasks/{new}/logs", limit=1000)["logs"]
    assert [entry["seq"] for entry in page] == list(range(1, 1001))
