import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

import rsfeature
from rsfeature.cli import command
from tests.helpers import make_three_class_scene
from tests.object_store import Bucket, configure_environment, start_s3_server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would skip, as CI does")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


@pytest.fixture(scope="session")
def data():
    """The directory of real scenes."""
    if "RSFEATURE_TEST_DATA" not in os.environ:
        pytest.skip("RSFEATURE_TEST_DATA is not set")
    return Path(os.environ["RSFEATURE_TEST_DATA"])


@pytest.fixture(scope="session")
def samples():
    """The directory of the bundled sample scenes."""
    return Path(__file__).parents[1] / "sample_scenes"


class CommandRunner:
    """Runs the command in this process, and asserts its exit `status`."""

    def __call__(self, *arguments, status=0):
        result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def run_json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def run_refused(self, *arguments):
        """Assert exit status 1, one error message and no output, and return the message."""
        output = Path(arguments[arguments.index("-o") + 1]) if "-o" in arguments else None
        existed = output is None or output.exists()
        result = self(*arguments, status=1)
        assert existed or not output.exists()
        assert not result.stdout
        assert result.stderr.count("Error: ") == 1, result.stderr
        return result.stderr.partition("Error: ")[2]


@pytest.fixture(scope="session")
def cli():
    return CommandRunner()


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    """A k = 2 model of `make_three_class_scene`, whose classes overlap so that maps have speckle."""
    path = tmp_path_factory.mktemp("model") / "model.json"
    rsfeature.train(*make_three_class_scene(64, 64, noise=600), k=2).save(path)
    return path


@pytest.fixture(scope="session")
def s3_endpoint():
    with start_s3_server() as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """An empty bucket on a local server, to which the environment directs every S3 request."""
    configure_environment(monkeypatch, s3_endpoint)
    return Bucket(s3_endpoint)
