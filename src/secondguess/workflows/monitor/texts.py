"""Changes in what a column's texts say: new topics, a new language, and words that come or go."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import chdtrc, kl_div, ndtri

from secondguess.evaluation.new_rows import trained_share
from secondguess.report.numbers import share_text
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import listing
from secondguess.runtime.parallel import random_generator
from secondguess.table.preparing.steps import Step, present_labels
from secondguess.table.preparing.text import TextFeatures
from secondguess.table.table import Table
from secondguess.table.text.counts import (
    MANY_TOPICS,
    RARE_CUTS,
    Doubts,
    WordCounts,
    count_words,
    topic_probabilities,
    words_by_row,
)
from secondguess.table.text.words import without_words
from secondguess.workflows.monitor.columns import Change, Kind, WordShift
from secondguess.workflows.monitor.evidence import Evidence
from secondguess.workflows.monitor.features import Rows
from secondguess.workflows.monitor.harm import PROBE_ROWS, Respond
from secondguess.workflows.monitor.reference import Reference

_WORDS_NAMED, _WORDS_KEPT = 3, 8
# The tests of single words, of rare ones and of topics share the chance of a false finding.
_N_TESTS = 3
# A word of a reference is rare if fewer rows than this have it.
_COMMON = 3
# Where nothing has changed, the standard deviations of the classes' z-score, since their doubts go
# together, and of its sum with the overall one. Both were measured on real requests.
_TOGETHER, _BOTH = 1.2, 1.8
# The deviance from which one class's gain in doubt is counted.
_CLEAR = 3.0
# Where more of the training rows look alike, a fingerprint cannot tell them from others.
_MOST_TWINS = 0.5
_MOSTLY = "mostly"
_FITTED_ROWS = 1000
# A text on a new topic differs from the others by about one standard deviation, and the tests
# find what is this many standard errors.
_FOUND_AT, _MOST_UNSEEN = 3.3, 0.5


def reference_words(
    known: Reference, steps: Sequence[Step], outputs: Floats, has_groups: bool
) -> dict[int, WordCounts]:
    """By the position of each column whose words are to be compared."""
    if known.is_profile and (profile := known.model.profile_):
        return {x.position: x.counts for x in profile.texts if steps[x.position].is_used}
    found, readers, table = {}, known.model._text_readers(), known.table
    for at, step in enumerate(steps):
        if not (isinstance(step, TextFeatures) or (step.is_used and readers.get(at))):
            continue
        texts, codes = present_labels(table.schema[at], table.cells[:, at])
        if texts:
            found[at] = count_words(texts, codes, _COMMON, None, outputs.argmax(axis=1))
            if has_groups:  # A group's own words pass for common, and any new group's for rare.
                found[at] = replace(found[at], rare_mean=np.nan, topics=None)
    return found


def is_unseen(known: Reference) -> bool:
    """Whether the reference has real rows, which the model surely did not learn from."""
    prints = None if known.is_profile else known.model.fingerprint_
    can_tell = prints is not None and prints.twin_share < _MOST_TWINS
    return can_tell and not trained_share(known.model, known.table)


class _Words:
    """Those of the new texts, after the old ones' common words. There must be a text."""

    def __init__(self, old: WordCounts, new: Rows, position: int, evidence: Evidence) -> None:
        texts, codes = present_labels(new.table.schema[position], new.table.cells[:, position])
        self.name, self.has_text = new.table.schema[position].name, codes >= 0
        self.words, self.has = words_by_row(texts, codes[self.has_text], old.words)
        self.is_rare = np.arange(len(self.words)) >= len(old.words)
        self.was = np.append(old.shares, np.full(self.is_rare.sum(), old.ceiling))
        self.now = self.has.sum(axis=0) / self.has.shape[0]
        n_old, n_new = min(evidence.n_old, old.n_texts), evidence.n_new * self.has_text.mean()
        self.evidence = Evidence(n_old, n_new, evidence.level / _N_TESTS)

    def leading(self, among: Mask) -> tuple[WordShift, ...]:
        """Those whose shares moved most, beside their standard errors."""
        sizes = np.abs(self.now - self.was) / np.sqrt(self.now + self.was + 1e-9)
        order = np.flatnonzero(among)[np.argsort(-sizes[among], kind="stable")][:_WORDS_KEPT]
        return tuple(WordShift(self.words[x], self.was[x], self.now[x]) for x in order)

    def change(
        self, detail: str, share: float, parts: Floats, words: tuple[WordShift, ...]
    ) -> Change:
        """``share`` and ``parts`` are of the rows that have a text."""
        by_row = np.zeros(len(self.has_text))
        by_row[self.has_text] = parts
        share *= float(self.has_text.mean())
        return Change(self.name, Kind.WORDS, detail, share, words=words, changed_parts=by_row)


def word_change(
    old: Rows, new: Rows, position: int, evidence: Evidence, outputs: tuple[Floats, Floats] | None
) -> Change | None:
    """``outputs`` are the model's for both, if they can be compared and come from this column."""
    # Seasons of the reference are compared with each other too, and it has one count for all.
    if position not in old.texts or new.texts or new.table.codes(position).max() < 0:
        return None
    counts, doubts = old.texts[position], None
    seen = _Words(counts, new, position, evidence)
    if outputs and outputs[0].shape[1] > MANY_TOPICS:
        doubts = Doubts.of(outputs[0]), Doubts.of(outputs[1])
    elif counts.topics is not None and counts.doubts:
        known = seen.has[:, : len(counts.words)]
        doubts = counts.doubts, Doubts.of(topic_probabilities(counts.topics, known))
    of_words, of_topics = _of_words(seen, counts), doubts and _of_topics(seen, *doubts)
    if of_words and of_topics and of_topics.share > of_words.share:
        # Single words say best what has changed, though they may show only a part of it.
        return replace(of_words, changed_parts=of_topics.changed_parts, added=())
    return of_words or of_topics


def _of_words(seen: _Words, counts: WordCounts) -> Change | None:
    """By how many texts have each word, and by how much of each text is in words that were rare."""
    was, now, is_rare = seen.was, seen.now, seen.is_rare
    moves = (now - was) * seen.evidence.differ(was, now) if len(was) else np.zeros(0)
    moves[is_rare] = moves[is_rare].clip(0)  # Only their ceiling is known.
    rare = seen.has @ is_rare / seen.has.sum(axis=1).clip(1)
    rare_excess, rare_rows, of_rare = _rare_excess(counts, rare, seen.evidence)
    if not moves.any() and not rare_excess:
        return None

    # A word counts for more of its text the rarer it was.
    sizes = -np.log(was.clip(1 / (counts.n_texts + 1), 0.9))
    surplus = np.maximum(moves.clip(0) / now.clip(1e-12), is_rare * rare_excess)
    parts = seen.has @ (sizes * surplus) / (seen.has @ sizes).clip(1e-12)
    lost = sizes @ (-moves).clip(0) / max(sizes @ (was * ~is_rare), 1e-12)
    parts = np.minimum(parts + max(lost - parts.mean(), 0), 1)
    rose = (seen.has @ (moves > 0) > 0).mean() - was[moves > 0].sum()
    share = max(rose, np.abs(moves).max(), lost, rare_rows)
    kept = sizes * ~is_rare * (moves == 0)
    is_added = moves.min() >= 0 < moves.max() and _are_additions(seen, kept, parts.mean())
    is_foreign = _MOSTLY in of_rare and 2 * rare_rows >= np.abs(moves).max()
    if not moves.any() or (is_foreign and not is_added):
        words = seen.leading(is_rare & (now > was)) or seen.leading(is_rare)
        examples = listing([x.word for x in words[:_WORDS_NAMED]])
        return seen.change(
            f"{of_rare} that were rare before, such as {examples}", share, parts, words
        )
    first, *others = words = seen.leading(moves != 0)
    before = "at most " * bool(is_rare[seen.words.index(first.word)]) + share_text(first.was)
    detail = f"{share_text(first.now)} of texts have {first.word!r}, against {before}"
    if named := (risen := [x for x in others if x.now > x.was]) or others:
        examples = listing([x.word for x in named[:_WORDS_NAMED]])
        detail += f", and {'more' if risen else 'fewer'} have {examples}"
    change = seen.change(detail, share, parts, words)
    return replace(change, added=tuple(compress(seen.words, is_added & (moves > 0))))


def _are_additions(seen: _Words, sizes: Floats, gained: float) -> bool:
    """Whether the texts still have as much of the other words, which have these ``sizes``."""
    amounts = seen.has @ sizes / max(sizes @ seen.was, 1e-12)
    error = amounts.std() * np.sqrt(1 / seen.evidence.n_old + 1 / seen.evidence.n_new)
    return bool(1 - amounts.mean() < min(2 * error, gained - 2 * error))


def _rare_excess(old: WordCounts, rare: Floats, evidence: Evidence) -> tuple[float, float, str]:
    """From each text's share of rare words: the part of those that is in surplus, the share of the
    texts that have too many, and the start of a sentence that says so.
    """
    if np.isnan(old.rare_mean) or (gain := rare.mean() - old.rare_mean) <= 0:
        return 0.0, 0.0, ""
    now = (rare[:, None] >= RARE_CUTS).mean(axis=0)
    gains = (now - old.rare_shares).clip(0) * evidence.differ(old.rare_shares, now)
    if gains.any():
        at = np.flatnonzero(gains >= gains.max() / 2)[-1]
        start = f"{share_text(now[at])} of texts, against {share_text(old.rare_shares[at])},"
        gain = max(gain, gains[at] * RARE_CUTS[at])
        amount = _MOSTLY if RARE_CUTS[at] >= 0.5 else "many"
        return gain / rare.mean(), float(gains.max()), f"{start} have {amount} words"
    # A few texts may all happen to be alike, so their spread is taken to be at least a word's.
    variance = max(rare.var(), old.rare_mean / 5) * (1 / evidence.n_old + 1 / evidence.n_new)
    if gain <= -ndtri(evidence.level / 10) * np.sqrt(variance):
        return 0.0, 0.0, ""
    start = f"{share_text(rare.mean())} of a text's words, against {share_text(old.rare_mean)},"
    return gain / rare.mean(), gain, f"{start} are ones"


def _of_topics(seen: _Words, old: Doubts, new: Doubts) -> Change | None:
    """By the texts that fit no class well, in all and near each class."""
    n_old, n_new, level = seen.evidence.n_old, seen.evidence.n_new, seen.evidence.level
    means, squares = (np.average(x, 0, (n_old, n_new)) for x in zip(old, new, strict=True))
    gains = new.means - old.means
    # Doubt comes from a few rows, so it is tested as a count would be, with its own variance.
    sides = (n * kl_div(x.means, means + 1e-12) for n, x in ((n_old, old), (n_new, new)))
    deviances = 2 * sum(sides) * means / (squares - means**2 + 1e-12)
    variance = max(x.squares[-1] - x.means[-1] ** 2 for x in (old, new))
    overall = gains[-1] / np.sqrt(variance * (1 / n_old + 1 / n_new) + 1e-12)
    of_classes = (deviances * (gains > 0))[:-1].clip(0)
    # Half are zero, so their sum is about 1.25 times a chi-square of 0.4 degrees a class.
    near = -ndtri(chdtrc(0.4 * len(of_classes), of_classes.sum() / 1.25)) / _TOGETHER
    if max(near, (near + overall) / _BOTH, overall) < -ndtri(level):
        return None
    doubt = max(gains[:-1][of_classes > _CLEAR].sum(), gains[-1])
    share = float(doubt * new.means[-1] / new.squares[-1])
    words = seen.leading(seen.now > seen.was)
    detail = f"{share_text(share)} of texts or more are on new or unclear topics"
    if words:
        detail += f", with words such as {listing([x.word for x in words[:_WORDS_NAMED]])}"
    return seen.change(detail, share, np.full(seen.has.shape[0], share), words)


def unseen_share(old: Rows, evidence: Evidence) -> float:
    """The share of the texts that can be on new topics, in old words, and pass every test."""
    if not old.texts:
        return 0.0
    n_old = min(evidence.n_old, *(counts.n_texts for counts in old.texts.values()))
    return min(_FOUND_AT * float(np.sqrt(1 / n_old + 1 / evidence.n_new)), _MOST_UNSEEN)


def variance_from_texts(
    new: Rows, positions: list[int], outputs: Floats, respond: Respond
) -> float:
    """How much of these rows' predictions' variance is lost, when they swap their texts."""
    rows = random_generator(0).permutation(len(new))[:PROBE_ROWS]
    cells = new.table.cells[rows]
    cells[:, positions] = np.roll(cells[:, positions], 1, axis=0)
    swapped = respond(Rows(Table(new.table.schema, cells), new.steps))
    return float(np.square(swapped - outputs[rows]).sum(axis=1).mean() / 2)


def movement_from_words(new: Rows, position: int, words: Sequence[str], respond: Respond) -> float:
    """The mean squared movement of the predictions, when these words are taken out."""
    table = new.table.take(np.s_[:: len(new) // PROBE_ROWS + 1])
    texts, codes = present_labels(table.schema[position], table.cells[:, position])
    shorter = [" ".join(without_words(str(text), words).split()) for text in texts]
    of_texts, distinct = pd.factorize(np.array(shorter, object))
    undone = table.with_values(position, distinct, np.append(of_texts, -1)[codes])
    before, after = (respond(Rows(x, new.steps)) for x in (undone, table))
    return float(np.square(after - before).sum(axis=1).mean())


def variance_from_words(rows: Rows, position: int, outputs: Floats) -> float:
    """How much of these predictions' variance a ridge regression on the words explains.

    It is judged with each row left out in turn.
    """
    texts, codes = present_labels(rows.table.schema[position], rows.table.cells[:, position])
    used = np.flatnonzero((codes >= 0) & np.isfinite(outputs).all(axis=1))
    used = used[:: len(used) // _FITTED_ROWS + 1]
    if len(used) < 2:
        return 0.0
    has = words_by_row([texts[x] for x in codes[used]], np.arange(len(used)))[1]
    has = has * np.log(len(used) / has.sum(axis=0))
    kernel, y = (has @ has.T).toarray(), outputs[used] - outputs[used].mean(axis=0)
    lengths = np.sqrt(kernel.diagonal()).clip(1e-9)
    inverse = np.linalg.inv(kernel / np.outer(lengths, lengths) + np.eye(len(used)))
    misses = inverse @ y / inverse.diagonal()[:, None]
    return max(float((y**2 - misses**2).sum() / len(used)), 0.0)
