"""Lists of candidates by brute force. `events` are (entity, item, time)."""

from collections import Counter, defaultdict
from itertools import permutations
from math import ceil, floor, sqrt

UNIT = 2**20


def best_first(scores):
    return sorted(scores, key=lambda item: (-scores[item], item))


def lists_at(events, cutoff, horizon, new_only=False):
    """For each entity, each item's place and its scores."""
    ages = defaultdict(lambda: defaultdict(list))
    for entity, item, time in events:
        if time < cutoff:
            ages[entity][item].append((cutoff - time) // horizon)
    own = {
        e: {i: sum(ceil(2 ** max(20 - a / 8, 0)) for a in some) for i, some in had.items()}
        for e, had in ages.items()
    }
    popular = Counter()
    for had in ages.values():
        popular.update({item: 2 ** max(20 - min(some), 0) for item, some in had.items()})

    counts = {item: [len(had[item]) for had in ages.values() if item in had] for item in popular}
    usual = {item: floor(UNIT * sum(some) / len(some)) / UNIT for item, some in counts.items()}

    seeds = {entity: best_first(scores)[:20] for entity, scores in own.items()}
    holders, cosines = Counter(item for some in seeds.values() for item in some), defaultdict(dict)
    for (one, other), both in Counter(
        pair for some in seeds.values() for pair in permutations(some, 2)
    ).items():
        cosines[one][other] = floor(both * UNIT / sqrt((holders[one] + 5) * (holders[other] + 5)))
    neighbours = {item: best_first(scores)[:20] for item, scores in cosines.items()}

    lists = {}
    for entity, had in own.items():
        related = Counter()
        for seed in seeds[entity]:
            related.update(
                {item: cosines[seed][item] for item in neighbours.get(seed, ()) if item not in had}
            )
        sizes = (0, 100, 200) if new_only else (100, 50, 100)
        orders = [
            best_first(scores)[:size] for scores, size in zip((had, related, popular), sizes, strict=True)
        ]
        lists[entity] = {
            item: (
                min(order.index(item) + 1 for order in orders if item in order),
                (
                    had.get(item, 0) / UNIT,
                    related[item] / UNIT,
                    popular[item] / UNIT,
                    len(ages[entity].get(item, ())),
                    usual[item],
                ),
            )
            for item in set().union(*orders)
            if not (new_only and item in had)
        }
    return lists


def truth_at(events, cutoff, horizon, new_only=False):
    had = {(entity, item) for entity, item, time in events if new_only and time < cutoff}
    truth = defaultdict(set)
    for entity, item, time in events:
        if cutoff <= time < cutoff + horizon and (entity, item) not in had:
            truth[entity].add(item)
    return dict(truth)


def map_and_recall(ranked, truth, top):
    precisions, recalls = [], []
    for entity, items in truth.items():
        places = [place for place, item in enumerate(ranked.get(entity, [])[:top], 1) if item in items]
        precisions.append(sum(hits / place for hits, place in enumerate(places, 1)) / min(len(items), top))
        recalls.append(len(places) / len(items))
    return sum(precisions) / len(truth), sum(recalls) / len(truth)
