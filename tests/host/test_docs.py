"""The docs name all that is public, and their examples work."""

import re
import runpy
import shlex
import tomllib
from dataclasses import asdict

import pytest
import sqlalchemy as sa

import tracker
from tests import planted
from tests.cli import ROOT, invoke
from tests.pages import COMMANDS, ENTRIES, EVERYTHING, PAGES, blocks, page
from tests.results import VIEWS
from tracker import hookspecs, testing
from tracker.protocol.templates import Template


def unnamed(names, text):
    return [name for name in names if not re.search(rf"[`@.]{re.escape(name)}\b", text)]


def test_every_command_hook_plugin_and_public_name_is_documented():
    assert unnamed(COMMANDS, page("experiments")) == []
    assert [
        o for p in COMMANDS["enqueue"].params for o in unnamed(p.opts, page("experiments"))
    ] == []
    hooks = [name for name in vars(hookspecs) if name.startswith("register_")]
    assert unnamed([*hooks, *tracker.__all__, *testing.__all__], page("plugins")) == []
    assert unnamed([name for entries in ENTRIES.values() for name in entries], EVERYTHING) == []


def test_every_link_leads_to_a_file():
    for path, text in PAGES.items():
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
            assert (path.parent / target).exists(), f"{path.name}: {target}"


def test_every_view_is_documented_and_every_query_runs(lab, tmp_path):
    (tmp_path / "things" / "0.png").unlink()
    lab.import_dataset("lacking", tmp_path / "things")
    lab.enqueue(reader="planted", k=3, dataset="lacking", intervention="no-image")
    lab.work()
    views = lab.database.read(lambda connection: sa.inspect(connection).get_view_names())
    assert {view for view in views if view.startswith("v_")} == set(VIEWS)
    for view in VIEWS:
        assert unnamed([view, *lab.sql(f"SELECT * FROM {view}")[0]], page("sql")) == []
    queries = blocks(page("sql"), "sql")[0].split(";")[:-1]
    assert len(queries) == 10
    assert sum(bool(lab.sql(query)) for query in queries) >= 8


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def test_the_plugin_page_works(folder):
    plugin, contract = blocks(page("plugins"), "python")
    (folder / "mine.py").write_text(plugin)
    (folder / "contract.py").write_text(contract)
    runpy.run_path("contract.py")["test_contract"]()
    words = shlex.split(blocks(page("plugins"), "sh")[0].replace("smolvlm", "instant"))[1:]
    result = invoke("a.db", *words, plugins=[ROOT / "benchmarks" / "instant.py"])
    assert "shortest-first" in result.stdout


def test_the_template_and_study_examples_are_right(folder):
    assert tomllib.loads(blocks(page("experiments"), "toml")[0]) == asdict(Template())
    (folder / "study.toml").write_text(blocks(page("paper"), "toml")[0])
    assert "mine/grid" in invoke("a.db", "study", "study.toml", plugins=[planted.PLUGIN]).stdout
