import pytest

from tests.faults.estate import Estate
from tests.faults.scale import LONG, SEED, dice


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if LONG or not item.get_closest_marker("long")]


def pytest_report_header():
    return f"faults: {'long' if LONG else 'short'} run, FAULTS_SEED={SEED}"


@pytest.fixture
def make_estate(world, request):
    return lambda **options: Estate(world, dice(request.node.name), **options)


@pytest.fixture
def estate(make_estate):
    """With one worker, so that a test can tell how far a run has come."""
    return make_estate(settings="workers = 1")


@pytest.fixture
def report(request, record_property):
    """Takes figures, for the end of the run's output."""
    return lambda text: record_property("figure", f"{request.node.name}: {text}")


def pytest_terminal_summary(terminalreporter):
    results = (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed"))
    if figures := [text for result in results for name, text in result.user_properties if name == "figure"]:
        terminalreporter.section("figures")
        terminalreporter.write_line("\n".join(figures))
