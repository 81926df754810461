"""Settings for the whole test suite."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings, strategies

# A failure must be repeatable, and a loaded machine must not cause one.
settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")

TOY_BACKEND = Path(__file__).with_name("toy_backend")


def pytest_configure(config):
    # As a plugin and not in this file, so that it covers the conformance suite too.
    config.pluginmanager.import_plugin("live_objects")


class Project:
    """A user's folder, in which commands run with none of this run's unigpu or pytest settings."""

    def __init__(self, folder):
        self.folder = folder
        self._site = folder / ".site"
        self._site.mkdir()
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("UNIGPU_", "PYTEST_"))}
        if "UNIGPU_CACHE_DIR" in os.environ:
            kept["UNIGPU_CACHE_DIR"] = os.environ["UNIGPU_CACHE_DIR"]
        self.environment = kept | {
            "PYTHONPATH": os.pathsep.join([str(self._site), str(TOY_BACKEND)]),
            # The same machine for every test, whatever GPUs the real one has.
            "CUDA_VISIBLE_DEVICES": "",
            "ROCR_VISIBLE_DEVICES": "",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }

    def write(self, name, text):
        path = self.folder / name
        path.write_text(textwrap.dedent(text))
        return path

    def install_backend(self, name, source="from unigpu_toy import backend"):
        """Installs a module that defines `backend`, with the metadata that pip would write."""
        self.write(self._site / f"{name}_plugin.py", source)
        metadata = self._site / f"{name}_plugin-1.0.dist-info"
        metadata.mkdir()
        self.write(metadata / "METADATA", f"Metadata-Version: 2.1\nName: {name}_plugin\n")
        self.write(
            metadata / "entry_points.txt", f"[unigpu.backends]\n{name} = {name}_plugin:backend\n"
        )
        return metadata

    def python(self, *arguments, **environment):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment | environment,
            capture_output=True,
            text=True,
            timeout=240,
        )

    def script(self, source, **environment):
        """What a program prints. It must succeed."""
        result = self.python("-c", textwrap.dedent(source), **environment)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def unigpu(self, *arguments, **environment):
        result = self.python("-m", "unigpu", *arguments, **environment)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def pytest(self, *arguments, **environment):
        return self.python("-m", "pytest", "-p", "unigpu", "-q", "-ra", *arguments, **environment)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session")
def mutations():
    """`mutations(data)` is a strategy for `data` with a few bytes replaced, to fuzz a reader."""

    def apply(data, edits):
        changed = bytearray(data)
        for position, value in edits:
            changed[position] = value
        return bytes(changed)

    def strategy(data, values=strategies.integers(0, 255)):  # noqa: B008
        # Headers and tables are at the two ends.
        edge = min(len(data), 2000) - 1
        positions = strategies.integers(0, len(data) - 1) | strategies.integers(-edge, edge)
        edits = strategies.lists(strategies.tuples(positions, values), min_size=1, max_size=6)
        return edits.map(lambda chosen: apply(data, chosen))

    return strategy
