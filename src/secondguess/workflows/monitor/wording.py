"""Monitoring's finding in words: the alarm, the score, and what to do next."""

import csv
import io
import shlex

from secondguess.report.numbers import in_words
from secondguess.report.scorecard import estimate_text
from secondguess.runtime.errors import counted, listing
from secondguess.workflows.monitor.alarms import PREDICTIONS, Findings, Subject
from secondguess.workflows.monitor.estimating import MIN_SCORED_ROWS, UNLIKE
from secondguess.workflows.monitor.periods import Period, leading, unit_of
from secondguess.workflows.monitor.trend import figure_text, harm_text
from secondguess.workflows.monitor.true_scores import Check

PERIODS_NAMED = 3
_NAMES_SHOWN = 6


def finding_text(periods: list[Period], n_changed: int, accepted: Findings) -> str:
    """The whole comes first among the ``periods``."""
    whole, worst = periods[0], leading(periods)
    if not worst.verdict.alarm:
        return f"{_calm(periods, n_changed)} {_score_text(whole)}"
    sentences = [_alarm(worst, accepted)]
    if worst is whole and (names := [x.name for x in periods[1:] if x.verdict.alarm]):
        named = in_words(names) if len(names) <= PERIODS_NAMED else f"first in {names[0]}"
        sentences += [
            f"It shows in {len(names)} of {counted(len(periods) - 1, 'period')}: {named}."
        ]
    if worst is not whole or all(check.is_rate for check in whole.verdict.checks):
        sentences.append(
            _score_text(whole, has_count=worst is whole and bool(whole.verdict.checks))
        )
    return " ".join([*sentences, _next_step(worst, accepted)])


def _calm(periods: list[Period], n_changed: int) -> str:
    rows = counted(periods[0].n_rows, "new row")
    changed = f"No alarm: {counted(n_changed, 'column')} changed in {rows}"
    start = changed if n_changed else f"No alarm: the predictions changed in {rows}"
    if any(period.verdict.is_cleared for period in periods):
        return f"{start}, but the labels show that the score holds."
    if like := next(filter(None, (period.verdict.precedent for period in periods)), None):
        return f"{start}, much as in {like.period}, when the labels showed that the score held."
    if names := dict.fromkeys(x.name for period in periods for x in period.verdict.accepted):
        known = listing(names, _NAMES_SHOWN)
        return f"No alarm: in {rows}, nothing matters but the accepted change in {known}."
    if not n_changed:
        return f"No alarm: no change was found in {rows}."
    return f"{changed}, but too little for this model to be harmed."


def _alarm(period: Period, accepted: Findings) -> str:
    verdict, rows = period.verdict, counted(period.n_rows, "new row")
    where = f"period {period.name}" if period.name else rows
    parts = []
    if verdict.changes:
        first = verdict.fault or verdict.changes[0]
        n_others = len(verdict.changes) - 1
        more = f" {counted(n_others, 'other column')} changed too." if n_others else ""
        if (known := accepted.get(Subject(first.column, True))) and known.size:
            was, now = harm_text(known.size), harm_text(first.harm)
            more = f" It was accepted with a harm of {was}, and now has {now}.{more}"
        parts.append(f"{first.column!r} has changed in {where}: {first.detail}.{more}")
    elif verdict.predictions_moved:
        parts.append(f"the predictions have changed in {where}, though the columns do not say why.")
    if verdict.checks and period.truth:
        kinds = {check.is_rate: check for check in reversed(verdict.checks)}
        moves = ", and ".join(_move_text(kinds[is_rate]) for is_rate in sorted(kinds))
        of = f" of period {period.name}" * bool(period.name)
        text = f"on {counted(period.truth.n_rows, 'labelled row')}{of}, {moves}."
        parts.insert(len(parts) if verdict.fault else 0, text)
    return " ".join([f"Alarm: {parts[0]}", *(text[0].upper() + text[1:] for text in parts[1:])])


def _move_text(check: Check) -> str:
    assert check.promised is not None
    metric, moved = check.metric, "risen" if check.direction > 0 else "fallen"
    before = figure_text(unit_of(metric), check.promised.score)
    source = before if check.is_rate else f"the promised {before}"
    return f"the {metric.title} has {moved} from {source} to {estimate_text(metric, check.found)}"


def _score_text(period: Period, has_count: bool = False) -> str:
    if (truth := period.truth) and truth.n_rows >= MIN_SCORED_ROWS and truth.scores:
        check = truth.scores[0]
        score = estimate_text(check.metric, check.found)
        if check.promised:
            promised = figure_text(unit_of(check.metric), check.promised.score)
            score += f", against the promised {promised}"
        start = "The" if has_count else f"On {counted(truth.n_rows, 'labelled row')}, the"
        return f"{start} {check.metric.title} is {score}."
    expectation = period.expectation
    scores = [estimate_text(m, x, f" {m.title}") for m, x in expectation.estimates.items()]
    if expectation.is_whole:
        of_topics = (
            f" That range allows for {expectation.unseen_share:.0%} of the texts to be on new "
            "topics, which only labels would show."
        )
        return f"Expect {in_words(scores)}.{of_topics * expectation.may_hide_topics}"
    share = expectation.unvouched_share
    rows = "these rows" if share > 0.995 else f"{max(share, 0.01):.0%} of these rows"
    if scores:
        rest = f"On the others, expect {in_words(scores)}."
        return f"It cannot vouch for the score on {rows}: {expectation.reason}. {rest}"
    if share <= 0.995 and expectation.reason == UNLIKE:
        return f"It cannot vouch for the score: at least {rows} do not resemble the reference rows."
    return f"It cannot vouch for the score on these rows: {expectation.reason}."


def _next_step(period: Period, accepted: Findings) -> str:
    verdict, truth = period.verdict, period.truth
    if verdict.fault:
        return f"Next, mend the data: check where {verdict.fault.column!r} comes from."
    if verdict.next_step == "correct":
        unsure = ", which keeps it if there is no gain" * (not verdict.checks)
        return f"Next, correct the model with these labels{unsure}."
    if truth and truth.difference:
        return "Next, label some rows at random, since those with a label are unlike the rest."
    return f"Next, label some {'more ' * bool(truth)}rows, to see whether the score holds."


def accept_flag(periods: list[Period], accepted: Findings) -> str:
    """What would end the alarm. A size is needed where a smaller one has been accepted."""
    sizes: dict[Subject, str] = {}
    for period in sorted(periods, key=lambda period: period.comparison.harm):
        verdict, comparison = period.verdict, period.comparison
        left = sum(change.harm for change in verdict.changes)
        for change in verdict.changes:
            if left >= comparison.stakes.alarm / 2:
                sizes[Subject(change.column, True)] = harm_text(change.harm)
            left -= change.harm
        if verdict.predictions_moved:
            sizes[Subject(PREDICTIONS, False)] = harm_text(comparison.movement)
        sizes |= {Subject(x.metric.name, False): f"{x.found.score:.4g}" for x in verdict.checks}
    names = [f"{x.name}={size}" if x in accepted else x.name for x, size in sizes.items()]
    csv.writer(line := io.StringIO(), lineterminator="").writerow(names)
    return f"--accept {shlex.quote(line.getvalue())}"
