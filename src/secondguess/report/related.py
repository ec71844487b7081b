"""The links to related tables, and the features of them, in a report."""

from typing import Any

from secondguess.io.feature_plan import FeaturePlan, Link
from secondguess.related.naming import matched_text
from secondguess.report.document import Cell, Grid, Listing, Part


def related_parts(plan: FeaturePlan | None) -> list[Part]:
    if plan is None:
        return []
    rows = [
        list(map(Cell, [x.name, _key_text(x), _use_text(x), matched_text(x)])) for x in plan.links
    ]
    parts: list[Part] = [
        Grid(["table", "key", "each row takes", "matched"], rows, "Related tables", n_labels=3)
    ]
    if plan.features:
        parts.append(Listing("\n".join(plan.names), "Features of related tables", is_detail=True))
    return parts


def related_facts(plan: FeaturePlan | None) -> dict[str, Any]:
    if plan is None:
        return {}
    links = [
        {"table": x.name, "on": dict(zip(x.on, x.keys, strict=True)), "is_lookup": x.is_lookup}
        | {"time": x.time and x.time.column, "matched": x.matched}
        for x in plan.links
    ]
    return {"related": links} | ({"related_features": plan.names} if plan.features else {})


def _key_text(link: Link) -> str:
    pairs = zip(link.on, link.keys, strict=True)
    return " + ".join(on if on == key else f"{on} = {key}" for on, key in pairs)


def _use_text(link: Link) -> str:
    if link.is_lookup:
        return "one row"
    return f"earlier rows, by {link.time.column}" if link.time else "all its rows"
