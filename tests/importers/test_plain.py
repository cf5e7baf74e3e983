import csv
import json
import unicodedata

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import format_samples as samples
from tests.importers.imported import imported
from tests.shared_data import shared
from tracker import Labels, TrackerError
from tracker_plugins.importers import cells, files

HEADER = "id,question,answers,gold_passage_id"


def dataset(folder, questions, passages="id,text\np,Some text\n", **other_files):
    for name, text in {"questions": questions, "passages": passages, **other_files}.items():
        extension = "jsonl" if text.startswith(("{", "[")) else "csv"
        (folder / f"{name}.{extension}").write_bytes(text.encode(errors="surrogateescape"))
    return imported("plain", folder)


def test_reads_every_field(tmp_path):
    result = imported("plain", samples.plain(tmp_path))
    assert result.questions["q2"].labels == Labels(
        ("1014",), ("p2",), "Odo2 Bridge", "Numerical", (1011.5, 1016.5)
    )
    assert result.images[result.questions["q2"].image] == samples.picture(2)
    assert result.passages["p3"][1:3] == (samples.passage_text(3), "Odo3 Bridge")
    assert result.rankings["q2"][:3] == ("p3", "p2", "p4")
    assert (result.scorer, result.notes) == ("words", "")


@pytest.mark.parametrize("extension", ["csv", "tsv", "parquet", "jsonl.gz", "csv.gz"])
def test_formats_agree(tmp_path, extension):
    other = samples.plain(tmp_path / "other", extension=extension)
    expected = imported("plain", samples.plain(tmp_path / "clean"))
    assert imported("plain", other) == expected
    assert imported("plain", other / f"questions.{extension}") == expected


@pytest.mark.parametrize("delimiter", ",;\t")
def test_as_a_spreadsheet_saves_it(tmp_path, delimiter):
    folder = samples.plain(tmp_path, extension="csv")
    expected = imported("plain", folder)
    for path in list(folder.glob("*.csv")):
        header, *rows = csv.reader(path.read_text().splitlines())
        path.unlink()
        rows = [[cell.replace("images/", ".\\Images\\") for cell in row] + [""] for row in rows]
        header = [f" {name.replace('_', ' ').title()} " for name in header]
        with (folder / path.name.upper()).open("w", encoding="utf-8-sig", newline="") as file:
            file.write(f"sep={delimiter}\r\n")
            csv.writer(file, delimiter=delimiter).writerows(
                [["Question"], [], header, rows[0], ["", " "], header, *rows[1:], []]
            )
    result = imported("plain", folder)
    assert (result.passages, result.rankings) == (expected.passages, expected.rankings)
    for key, question in expected.questions.items():
        assert result.questions[key]._replace(image=question.image) == question
        assert result.images[result.questions[key].image] == expected.images[question.image]


def test_as_pandas_saves_it(tmp_path):
    folder = samples.plain(tmp_path)
    expected = imported("plain", folder)
    frame = pandas.read_parquet(
        samples.plain(tmp_path / "p", extension="parquet") / "questions.parquet"
    )
    (folder / "questions.jsonl").unlink()
    frame.to_csv(folder / "questions.csv", na_rep="NA")
    assert "' 'River" in (folder / "questions.csv").read_text()
    assert imported("plain", folder) == expected


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("Paris, France", ("Paris, France",)),
        ("None", ("None",)),
        ("NA", ("NA",)),
        ("a | b|a", ("a", "b")),
        ("[1.50, 7]", ("1.50", "7")),
        ("""["it's", 'b, c']""", ("it's", "b, c")),
        ("[REC] 2", ("[REC] 2",)),
        (1874.0, ("1874",)),
        (["a|b", 0, None], ("a|b", "0")),
    ],
)
def test_answers(cell, answers):
    assert cells.texts(cell, "answers") == answers


@pytest.mark.parametrize(
    "cell",
    [
        "[2.5, 30]",
        "2,5;30",
        "[2,5; 30,0]",
        "2,5, 30",
        "[ 2.5 30. ]",
        "2.5-30",
        "2.5 - 30",
        [2.5, 30],
    ],
)
def test_ranges(cell):
    assert cells.number_range(cell, "answer_range") == (2.5, 30)


@given(st.floats(-1e9, 1e9), st.floats(-1e9, 1e9), st.sampled_from([", ", ";", " ", "|", " to "]))
def test_any_written_range_is_read_back(low, high, separator):
    assert cells.number_range(f"[{low}{separator}{high}]", "answer_range") == (low, high)


@given(st.lists(st.text(min_size=1).map(lambda t: cells.text(t, "")).filter(bool), min_size=1))
def test_any_written_list_is_read_back(answers):
    for written in (json.dumps(answers), repr(answers), f"[{' '.join(map(repr, answers))}]"):
        assert cells.texts(written, "answers") == tuple(dict.fromkeys(answers))


def test_ids_stay_text(tmp_path):
    ids = ["007", "7", "1.0", "1", "1.10", "1e5", "NA"]
    questions = "".join(f"{each},Q?,a,{each}\n" for each in ids)
    result = dataset(tmp_path, f"{HEADER}\n{questions}", "id,text\n" + ",t\n".join([*ids, ""]))
    assert list(result.passages) == list(result.questions) == ids
    assert [q.labels.gold_passage_ids[0] for q in result.questions.values()] == ids


@pytest.mark.parametrize("passages", ["id,text\n1.0,t\n2.0,u", "id,text\n1,t\n2,u"])
@pytest.mark.parametrize(
    "questions",
    [
        f"{HEADER}\n5.0,Q?,a,1.0|2",
        '{"id": 5.0, "question": "Q?", "answer": "a", "gold_passage_ids": [1.0, 2], "image": NaN}',
    ],
)
def test_ids_from_a_float_column(tmp_path, questions, passages):
    result = dataset(tmp_path, questions, passages, ranking="question_id,passage_id\n5.0,2.0")
    assert result.questions["5"].labels.gold_passage_ids == tuple(result.passages) == ("1", "2")
    assert result.rankings == {"5": ("2",)}


def test_the_gold_passage_settles_how_a_number_is_spelled(tmp_path):
    answers = ["29,4", "1874.0", "3,5", "2.0", "1,200"]
    rows = "".join(f"q{n};Q?;{answer};p\n" for n, answer in enumerate(answers))
    passages = "id;text\np;29.4 m in 1874, 3,5 km, version 2.0 of 2, 1200 or 1.200"
    result = dataset(tmp_path, f"{HEADER.replace(',', ';')}\n{rows}", passages)
    read = [question.labels.answers[0] for question in result.questions.values()]
    assert read == ["29.4", "1874", "3,5", "2.0", "1,200"]
    assert "row 2: 29,4 as 29.4" in result.notes


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ("", "questions.csv is empty"),
        (HEADER, "has no questions"),
        ("id,question,answers\nq,Q?,a", "row 1: no column 'gold_passage_id'"),
        (f"{HEADER},answer\nq,Q?,a,p,b", "'answers' and 'answer' both"),
        (f"Title\n\n{HEADER}\nq,Who, then?,a,p", "row 4: 5 cells under 4"),
        (f'{HEADER}\nq,Q?,a,p\nr,"Q?,a,p\ns,Q?,a,p', "row 3: a cell's double quotes"),
        (f"{HEADER}\nq,Q?,,p", "row 2: answers is empty"),
        (f"{HEADER}\nq,Q?,a", "row 2: gold_passage_id is empty"),
        (f"{HEADER}\n,Q?,a,p", "row 2: id is empty"),
        (f'{HEADER}\nq,Q?,"[a, b]",p', "row 2: answers .* is not a list"),
        (f"{HEADER}\n" + "q,Q?,a,p\n" * 2000 + "r,caf\udce9,a,p", "line 2002: not UTF-8"),
        (f'{HEADER},answer_range\nq,Q?,a,p,"1,200;1,400"', "row 2: .*'1,200' is ambiguous"),
        (f'{HEADER},answer_range\nq,Q?,a,p,"1,5,2,5"', "row 2: .* not two numbers"),
        (f"{HEADER},answer_range\nq,Q?,a,p,9;1", r"row 2: .* must be \[low, high\]"),
        (f"{HEADER},image\nq,Q?,a,p,images/../../a.png", "row 2: .* outside"),
        (f"{HEADER},image\nq,Q?,a,p,http://127.0.0.1/a.png", "row 2: .* is a URL"),
        ('{"id": 1.1, "question": "Q", "answers": "a", "gold_passage_id": "p"}', "row 1: .*1.1"),
        ('{"id": "q", "question": "Q", "answers": true, "gold_passage_id": "p"}', "must be text"),
        ('{"id": "q",', "questions.jsonl, row 1: not valid JSON"),
        ('[{"id": "q"}]', "row 1: not a JSON object"),
    ],
    ids=lambda value: value[-30:].encode(errors="replace").decode(),
)
def test_refusals_name_row_and_cause(tmp_path, questions, message):
    with pytest.raises(TrackerError, match=message):
        dataset(tmp_path, questions)


def test_files_that_are_missing_doubled_or_unreadable(tmp_path):
    (tmp_path / "questions.xlsx").write_bytes(b"PK")
    with pytest.raises(TrackerError, match=r"has no passages\.jsonl"):
        imported("plain", tmp_path)
    (tmp_path / "passages.parquet").write_bytes(b"no table")
    with pytest.raises(TrackerError, match=r"questions\.xlsx .*CSV UTF-8"):
        imported("plain", tmp_path)
    (tmp_path / "questions.csv").write_text(f"{HEADER}\nq,Q?,a,p")
    with pytest.raises(TrackerError, match=r"passages\.parquet cannot be read"):
        imported("plain", tmp_path)
    (tmp_path / "passages.csv").touch()
    with pytest.raises(TrackerError, match=r"passages\.csv and passages\.parquet"):
        imported("plain", tmp_path)


def test_limits(tmp_path):
    questions = f"{HEADER},image\nq,Q?,a,p,big.png"
    with pytest.raises(TrackerError, match=r"row 2: text has 1,000,001 characters"):
        dataset(tmp_path, questions, "id,text\np," + "x" * (cells.MAX_TEXT_CHARACTERS + 1))
    with pytest.raises(TrackerError, match=r"line 2: a line must be under"):
        dataset(tmp_path, questions, "id,text\np," + "x" * files.MAX_LINE_CHARACTERS)
    with (tmp_path / "big.png").open("wb") as file:
        file.truncate(files.MAX_IMAGE_BYTES + 1)
    with pytest.raises(TrackerError, match=r"big\.png has 100,000,001 bytes"):
        dataset(tmp_path, questions)


def test_image_paths(tmp_path):
    folder = tmp_path / "data"
    samples.write_images(folder, {unicodedata.normalize("NFD", "é.png"): b"accent"})
    (tmp_path / "outside.png").write_bytes(b"outside")
    names = ["é.PNG", tmp_path / "outside.png", "gone.png", tmp_path, "None"]
    rows = "".join(f"q{n},Q?,a,p,{name}\n" for n, name in enumerate(names))
    result = dataset(folder, f"{HEADER},image\n{rows}")
    found = [result.images.get(question.image) for question in result.questions.values()]
    assert found == [b"accent", b"outside", None, None, None]
    assert (result.questions["q2"].image, result.questions["q4"].image) == ("gone.png", None)


def test_a_misspelt_column_is_reported(tmp_path):
    assert "['imgae']" in dataset(tmp_path, f"{HEADER},imgae\nq,Q?,a,p,a.png").notes


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("wikipedia-birds", (202, 1614, 47)),
        ("factbook-flags", (700, 2108, 188)),
        ("nq-open-oracle", (2655, 2600, 0)),
    ],
)
def test_real_datasets(name, counts):
    result = imported("plain", shared(f"data/{name}"))
    assert (len(result.questions), len(result.passages), len(result.images)) == counts
    assert not result.notes


def test_spellings_of_an_entity_are_one_unit(tmp_path):
    spellings = ["Arctic Térn", "Arctic\u00a0Térn", " Arctic  Te\u0301rn"]
    rows = "".join(f"q{n},Q?,a,p,{entity}\n" for n, entity in enumerate(spellings))
    result = dataset(tmp_path, f"{HEADER},entity\n{rows}")
    assert {question.labels.entity for question in result.questions.values()} == {"Arctic Térn"}
