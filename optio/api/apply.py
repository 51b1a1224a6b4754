"""Tasks as files."""

from optio.api.requests import router

routes = router("/api", "Tasks as files")
