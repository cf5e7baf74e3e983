"""The wheel and the example package, installed into a folder and run outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.cli import ROOT

SOURCES = ("tracker", "plugins", "migrations", "examples")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    source, site = folder / "source", folder / "site"
    for name in SOURCES:
        shutil.copytree(ROOT / name, source / name)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site]
    subprocess.run([*pip, source, source / "examples" / "plugin-package"], check=True)

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        words = [sys.executable, *map(str, command)]
        return subprocess.check_output(words, cwd=folder, env=environment, text=True)

    assert run("-c", "import tracker; print(tracker.__file__)").startswith(str(site))
    return run, site


def test_the_wheel_holds_every_source_file_under_a_name_of_its_own(installed):
    _, site = installed
    packages = {
        "tracker": "tracker",
        "plugins": "tracker_plugins",
        "migrations": "tracker_migrations",
    }
    for folder, package in packages.items():
        for file in (ROOT / folder).rglob("*.*"):
            if file.suffix != ".pyc":
                assert (site / package / file.relative_to(ROOT / folder)).exists()
    assert not (site / "plugins").exists() and not (site / "tests").exists()


def test_the_example_package_passes_its_contracts_and_runs(installed):
    run, site = installed
    assert "3 passed" in run("-m", "pytest", "source/examples/plugin-package/test_contracts.py")
    options = ["--reader", "quoting", "--retriever", "overlap", "--scorer", "substring", "--k", 3]
    run(site / "bin" / "tracker", "run", *options, "--output", "report.html")
    assert "quoting" in (site.parent / "report.html").read_text()
