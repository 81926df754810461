"""Unpacks packages of Debian unstable into a folder, with no root and no change to the system."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

# Read after the system's settings, so that its proxies still apply but its hooks do not run.
_SETTINGS = """
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
APT::Architecture "amd64";
APT::Default-Release "";
APT::Install-Recommends "false";
Dir::Cache "{state}";
Dir::Cache::Archives "{state}";
Dir::Etc::Preferences "{state}/empty";
Dir::Etc::PreferencesParts "{state}/partial";
Dir::Etc::SourceList "{state}/sources.list";
Dir::Etc::SourceParts "{state}/partial";
Dir::Log "{state}";
Dir::State "{state}";
Dir::State::Lists "{state}/lists";
Dir::State::status "{state}/empty";
"""


def unpack(folder: Path, requirements: list[str], alone: list[str]) -> None:
    """Ends the program, with the reason, if a package cannot be had.

    `requirements` are written as in a Depends field, and bring all that they depend on. The
    packages named in `alone` bring nothing.
    """
    if not (shutil.which("apt-get") and KEYRING.exists()):
        sys.exit(f"simulated_amd: this ROCm needs apt-get and {KEYRING} (debian-archive-keyring).")
    with tempfile.TemporaryDirectory(prefix="unigpu-apt-") as name:
        state = Path(name)
        state.chmod(0o755)  # Under root, apt downloads as a user of its own.
        (state / "partial").mkdir()
        (state / "lists/partial").mkdir(parents=True)
        (state / "empty").touch()
        (state / "apt.conf").write_text(_SETTINGS.format(state=state))
        (state / "sources.list").write_text(
            f"deb [signed-by={KEYRING}] http://deb.debian.org/debian unstable main\n"
        )
        _apt_get(state, "update", "--error-on=any")
        _apt_get(state, "satisfy", "--download-only", *requirements)
        _apt_get(state, "download", *alone)
        for package in state.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)


def _apt_get(state: Path, *arguments: str) -> None:
    command = ["apt-get", "--config-file", str(state / "apt.conf"), "--yes", *arguments]
    result = subprocess.run(command, cwd=state, capture_output=True, text=True)
    if result.returncode:
        sys.exit(
            f"{result.stdout}{result.stderr}simulated_amd: cannot get ROCm from Debian unstable, "
            f"which may have moved on to other versions. This failed: apt-get {' '.join(arguments)}"
        )
