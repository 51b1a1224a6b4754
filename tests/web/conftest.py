import pytest

from tests.web.browsing import Visitor, assert_accessible, chromium


@pytest.fixture(scope="package")  # not for the session: asyncio tests cannot run while Playwright does
def browser(server):
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """`visit(client, path)` gives a page. A console error fails the test, unless it is expected."""
    visitor = Visitor(browser)
    yield visitor
    visitor.leave()


@pytest.fixture
def axe():
    """`axe(page)` fails on a serious or critical finding."""
    return assert_accessible
