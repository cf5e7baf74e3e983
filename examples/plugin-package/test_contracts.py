from tracker_example import OverlapRetriever, QuotingReader, SubstringScorer

from tracker import testing


def test_reader():
    testing.check_reader(QuotingReader())


def test_retriever():
    testing.check_retriever(OverlapRetriever())


def test_scorer():
    testing.check_scorer(SubstringScorer())
