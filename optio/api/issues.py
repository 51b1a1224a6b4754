"""Issues and pull requests on the git hosts."""

from optio.api.requests import router

routes = router("/api", "Issues")
