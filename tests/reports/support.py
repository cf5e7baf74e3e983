from click.testing import CliRunner

from tests import planted
from tracker.commands import main


def run(tracker, **options):
    """Enqueues, works and reports."""
    name = tracker.enqueue(**{"reader": "planted", "k": 5} | options).name
    tracker.work()
    return tracker.report(name)


def one(report, table, **equal):
    (row,) = [row for row in report.rows[table] if equal.items() <= row.items()]
    return row


def cli(tracker, *words):
    start = ["--db", tracker.database.secret_url, "--plugin", planted.PLUGIN]
    return CliRunner().invoke(main, list(map(str, [*start, *words])), catch_exceptions=False)
