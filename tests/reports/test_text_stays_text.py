"""Markup, formulas, LaTeX and terminal escapes in what users and models wrote, and the page."""

import csv
import io
import json
import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests import planted
from tests.reports.support import one
from tracker import Tracker
from tracker.analysis.figures import charts
from tracker.analysis.formats import latex_text, markdown_text, one_line

ODD = "=1+1 <b id=odd>x</b><img src=odd.png> $\\nosuch{$ \\input{x} 5% a_b & | [l](m) {{7*7}}"
ESCAPES = "\x1b[31m\x1b]0;title\x07\u202e\nsecond line"
READER = f"""
import dataclasses
import tracker
from tests.planted import Planted

class Odd(Planted):
    def reply(self, prompt):
        if prompt.question.endswith(" 0?"):
            raise tracker.PromptTooLong({ODD + ESCAPES!r})
        answer = super().reply(prompt)
        if answer.text.startswith("c") or prompt.question.endswith(("5?", "9?")):
            return answer
        return dataclasses.replace(answer, text={ODD + ESCAPES!r})

@tracker.hookimpl
def register_readers(register):
    register("odd", Odd)
"""
CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    (folder / "odd.py").write_text(READER)
    passages = planted.write_dataset(folder / "data", 40, images=True) / "passages.jsonl"
    rows = [json.loads(line) for line in passages.read_text().splitlines()]
    odd = ({**row, "title": ODD, "text": f"{row['text']} {ODD}{ESCAPES}"} for row in rows)
    passages.write_text("\n".join(map(json.dumps, odd)))
    with Tracker(folder / "tracker.db", [folder / "odd.py"]) as tracker:
        tracker.import_dataset(ODD, folder / "data")
        arms = ["text-only", "image-last", "shuffle", "oracle", "fixed-order"]
        tracker.enqueue(reader="odd:text_last=6", k=[3, 5], intervention=arms, name=ODD)
        tracker.work()
        yield tracker.report()


@pytest.mark.parametrize("format_", ["table", "json", "csv", "markdown", "latex"])
def test_no_control_character_reaches_any_output(report, format_):
    for table in (None, *report.tables):
        assert not re.search("[\x1b\x07\u202e]", report.render(format_, table))


def test_json_keeps_the_text_and_csv_holds_no_formula(report):
    assert json.loads(report.render("json"))["exclusions"][0]["reason"] == ODD + ESCAPES
    assert one(report, "exclusions")["experiment"] == ODD
    (row,) = csv.DictReader(io.StringIO(report.render("csv", "exclusions")))
    assert row["experiment"] == f"'{ODD}"
    assert row["reason"].startswith("'=")


def test_markdown_renders_only_our_own_elements(report):
    html = MarkdownIt().enable("table").render(report.render("markdown"))
    ours = {"h1", "h2", "ul", "li", "p", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", html)) == ours
    assert html.count("<table>") == len(report.tables)


@given(st.text("\\`*_[]()<>|&$~#!{}-+=.:/ab1 \n"))
def test_markdown_shows_any_text_as_it_is(text):
    text = f"{text}a".lstrip(" ")
    _, inline, _ = MarkdownIt().parse(markdown_text(text))
    assert [(child.type, child.content) for child in inline.children] == [("text", one_line(text))]


@given(st.text("\\&%$#_{}^~<>|[]*`a-1 \n"))
def test_latex_gets_no_command_from_any_text(text):
    symbols = r"\\text(backslash|asciicircum|asciitilde|asciigrave|less|greater|bar)\{\}"
    rest = re.sub(symbols + r"|\\[&%$#_{}]|\{[\[\]*]\}|\$-\$", "", latex_text(text))
    assert not set(rest) & set("\\&%$#_{}^~<>|[]*`\n")


def test_latex_compiles(report, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    body = report.render("latex")
    assert r"\textbackslash{}input\{x\}" in body
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "r.tex").write_text(f"{preamble}\n{body}\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "r.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    overflows = re.findall(r"Overfull .hbox \((\d+)", (tmp_path / "r.log").read_text("latin-1"))
    assert all(int(points) < 100 for points in overflows), "a table runs off the page"


def test_every_figure_is_saved_whatever_the_names_hold(report, tmp_path):
    names = {path.name for path in report.save_figures(tmp_path)}
    kinds = ["accuracy", "slots", "amplification", "image-position", "slot-against-rank"]
    kinds += ["fixes", "gap-changes", "failures"]
    assert names == {f"{kind}.{suffix}" for kind in kinds for suffix in ("pdf", "png")}
    assert (tmp_path / "fixes.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "fixes.png").read_bytes().startswith(b"\x89PNG")


def test_the_page_in_a_browser(report, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    path, requests, complaints = tmp_path / "report.html", [], []
    report.save(path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = browser.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in (1400, 340):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("h2").first.inner_text() == "Findings"
        assert page.locator("h1").inner_text() == ODD
        assert page.locator("#figures img").count() == len(charts(report.rows))
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator("#odd, script").count() == 0
        assert page.locator("article").count() == page.locator("article img").count() == 12
        assert "16 are right only with gold first" in page.locator("#flips > p").inner_text()
        answers = page.locator(".answer").all_inner_texts()
        assert any(answer.startswith(ODD + "\\x1b[31m") for answer in answers)
        sides = page.locator("article").first.locator("ol")
        assert ODD in sides.first.locator("li:first-child.gold").inner_text()
        assert sides.last.locator("li:last-child.gold").count() == 1
        browser.close()
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert complaints == []
