"""Divide questions into training and held-out ones that have nothing in common."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from tracker import Question, digest, identities


class Member(NamedTuple):
    dataset: str
    id: str


class Split(NamedTuple):
    training: dict[str, list[str]]
    held_out: dict[str, list[str]]


def split(
    questions: Mapping[Member, Question],
    datasets: Sequence[str],
    share: float,
    seed: int,
    keep_out: Collection[Member] = (),
    limit: int | None = None,
) -> Split:
    """Hold out `keep_out`, which may be of other datasets, then about `share` of each dataset."""
    sizes = Counter(member.dataset for member in questions)
    held: dict[str, list[str]] = {name: [] for name in datasets}
    free: dict[str, list[str]] = {name: [] for name in datasets}

    def is_kept_out(group: list[Member]) -> bool:
        return any(member in keep_out for member in group)

    def is_wanted(name: str, more: int) -> bool:
        """Whether that many more questions bring the dataset nearer to its share."""
        have, wanted = len(held[name]), share * sizes[name]
        return have + more / 2 <= wanted or (not have and wanted > 0 and more < sizes[name])

    groups = sorted(_groups(questions), key=lambda g: (not is_kept_out(g), digest(seed, min(g))))
    for group in groups:
        own = [member for member in group if member.dataset in held]
        counts = Counter(member.dataset for member in own)
        hold = is_kept_out(group) or any(is_wanted(*count) for count in counts.items())
        for member in own:
            (held if hold else free)[member.dataset].append(member.id)
    return Split(_sample(free, limit, seed), {name: sorted(ids) for name, ids in held.items()})


def _groups(questions: Mapping[Member, Question]) -> list[list[Member]]:
    """Questions joined, through any number of others, by an identity or a gold passage."""
    from scipy.cluster.hierarchy import DisjointSet

    joined = DisjointSet(questions)
    first_with: dict[object, Member] = {}
    for member, question in questions.items():
        gold = question.labels.gold_passage_ids if question.labels else ()
        for mark in (*identities(question), *((member.dataset, passage) for passage in gold)):
            joined.merge(member, first_with.setdefault(mark, member))
    return [list(group) for group in joined.subsets()]


def _sample(ids: dict[str, list[str]], limit: int | None, seed: int) -> dict[str, list[str]]:
    """The datasets take turns, so that a large one does not crowd out a small one."""
    shuffled = (
        sorted((Member(name, each) for each in ids[name]), key=lambda m: digest("limit", seed, m))
        for name in sorted(ids)
    )
    in_turn = [member for member in chain.from_iterable(zip_longest(*shuffled)) if member]
    chosen = defaultdict(list)
    for member in sorted(in_turn[:limit]):
        chosen[member.dataset].append(member.id)
    return {name: chosen[name] for name in ids}
