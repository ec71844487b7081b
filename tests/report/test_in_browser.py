"""Every command's report, in headless Chromium, on 26 classes and on long names full of markup."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from support import SHARED, needs, needs_shared

import secondguess as sg
from secondguess.cli.main import run

CHROMIUM = shutil.which("chromium")
pytestmark = needs(CHROMIUM, "needs Debian's chromium")

SCRIPT = "<script>alert(1)</script>"
IMAGE = "<img src=gone onerror=alert(2)>"
LONG = "monthly charges, in the customer's own currency, after all discounts & $x$"
CLASSES = [
    SCRIPT,
    "$x$",
    "[red]",
    "a_b & c",
    *(f"{c} is a rather long name" for c in "ABCDEFGHIJKLMNOPQRSTUV"),
]
PHONE, DESKTOP = 375, 1280

# Each report's arguments, and a text of the user's that it must show.
REPORTS = {
    "compare": (["compare", "old.csv", "--models", "nb,c45,nb+c45", "--folds", 3], IMAGE),
    "compare many": (
        ["compare", "old.csv", "new.csv", "a_b & c.csv", "--models", "nb,c45,knn", "--folds", 2],
        "a_b & c",
    ),
    "tune": (["tune", "old.csv", "--model", "c45", "--folds", 2, "--no-nested"], IMAGE),
    "evaluate": (["evaluate", "rectified.sg", "new.csv"], SCRIPT),
    "evaluate numbers": (["evaluate", "linear.sg", "new.csv", "--by", "[red]"], LONG),
    "inspect numbers": (["inspect", "old.csv", "--target", LONG], LONG),
    "audit": (["audit", "scored.csv", "--target", IMAGE, "--predicted", "said"], LONG),
    "monitor": (["monitor", "tree.sg", "changed.csv", "--time", "day"], IMAGE),
    "history": (["monitor", "tree.sg", "changed.csv", "--history", "watch.db"], "June " + SCRIPT),
    "challenger": (["evaluate", "tree.sg", "rectified.sg", "new.csv"], "rectified.sg"),
    "card": (["train", "old.csv", "--model", "nb", "--by", "[red]", "-o", "card.sg"], SCRIPT),
    "card of a file": (["explain", "linear.sg"], LONG),
    "explain": (["explain", "tree.sg", "new.csv"], SCRIPT),
    "explain a row": (["explain", "rectified.sg", "new.csv", "--row", 1], LONG),
    "cluster": (["cluster", "new.csv", "--target", IMAGE], SCRIPT),
    "forecast": (["forecast", "series.csv", "--horizon", 3, "--window", 6], SCRIPT),
    "forecast many": (
        ["forecast", "shops.csv", "--series", IMAGE, "--known", "[red]", "--horizon", 3],
        LONG,
    ),
    "reproduce": (["reproduce", "paper", "--models", "aode,nb+c45,aode+c45+append"], "iris"),
}


def awkward_table(n_rows, seed):
    random = np.random.default_rng(seed)
    codes = random.integers(0, 26, n_rows)
    noise = random.normal(0, 0.3, (2, n_rows))
    columns = {
        LONG: (codes % 13 + noise[0]).round(2),
        SCRIPT: (codes // 13 + noise[1]).round(2),
        "[red]": random.choice(["a_b & c", "$x$", "</td>"], n_rows),
        IMAGE: np.array(CLASSES)[codes],
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    for seed, name in enumerate(["old.csv", "new.csv", "a_b & c.csv"]):
        awkward_table(600, seed).to_csv(folder / name, index=False)
    changed = awkward_table(600, 4).assign(day=pd.date_range("2024-01-01", periods=600, freq="4h"))
    changed.loc[300:, LONG] *= 100
    changed.replace({"[red]": {"$x$": IMAGE}}).to_csv(folder / "changed.csv", index=False)
    scored = awkward_table(3000, 3)
    blind = (scored[LONG] > 10) & (scored["[red]"] == "$x$") | (scored[SCRIPT] > 1.4)
    scored["said"] = scored[IMAGE].mask(blind | (scored.index % 20 == 0), "[red]")
    scored.to_csv(folder / "scored.csv", index=False)
    pd.DataFrame({SCRIPT: 10 + np.sin(np.arange(90))}).to_csv(folder / "series.csv", index=False)
    steps = pd.MultiIndex.from_product([[LONG, *CLASSES[:11]], range(27)], names=[IMAGE, "step"])
    shops = steps.to_frame(index=False).assign(**{"[red]": np.arange(len(steps)) % 5})
    shops[SCRIPT] = (shops.index + shops["[red]"]).where(shops["step"] < 24)
    shops.to_csv(folder / "shops.csv", index=False)
    if SHARED.is_dir():
        (folder / "paper").mkdir()
        shutil.copy(SHARED / "data" / "uci" / "iris.arff", folder / "paper")
    for model, name in [("c45", "tree.sg"), ("nb+c45", "rectified.sg")]:
        assert not run(
            ["train", str(folder / "old.csv"), "--model", model, "-o", str(folder / name)]
        )
    for model, file, period in [
        ("rectified.sg", "new.csv", SCRIPT),
        ("tree.sg", "a_b & c.csv", IMAGE),
    ]:
        sg.monitor(
            folder / model, folder / file, history=folder / "watch.db", period=f"June {period}"
        )
    linear = ["--target", LONG, "--model", "linear", "-o", str(folder / "linear.sg")]
    assert not run(["train", str(folder / "old.csv"), *linear])
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[needs_shared] * (name == "reproduce")) for name in REPORTS]
)
def test_a_report_is_whole_safe_and_fits(name, folder, browser, monkeypatch):
    arguments, shown = REPORTS[name]
    file = folder / f"{name}.html"
    monkeypatch.chdir(folder)
    jobs = [] if arguments[0] == "inspect" else ["--jobs", "1"]
    assert run([*map(str, arguments), *jobs, "--report", file.name]) == 0

    trouble, requests = [], []
    with browser.new_page() as page:
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: trouble.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        assert not trouble
        assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
        assert page.locator("script, img").count() == 0
        assert shown in page.locator("main").text_content()
        assert page.locator("h1").inner_text().endswith(".")
        assert f"secondguess {arguments[0]}" in page.locator("footer").inner_text()
        for width in (PHONE, DESKTOP):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            boxes = [figure.bounding_box() for figure in page.locator("figure svg").all()]
            assert boxes and all(box["width"] > 200 and box["height"] > 50 for box in boxes)


def test_a_card_prints_whole(folder, browser):
    """On A4, less its margins. Paper has no scroll bars, so nothing may stick out."""
    options = {"by": "[red]", "monotone": {SCRIPT: 1}, "time": True, "model": "linear"}
    trained = sg.train(folder / "old.csv", LONG, reason_groups={IMAGE: [SCRIPT]}, **options)
    trained.to_html(file := folder / "printed.html")
    with browser.new_page(viewport={"width": 688, "height": 1009}) as page:
        page.goto(file.as_uri())
        links = page.locator("nav a").evaluate_all("links => links.map(x => x.hash)")
        assert len(links) == 8 and all(page.locator(link).count() == 1 for link in links)
        page.emulate_media(media="print")
        assert not page.locator("nav").is_visible()
        excess = "parts => parts.map(x => x.scrollWidth - x.clientWidth)"
        assert max(page.locator("html, section, .sg-scroll").evaluate_all(excess)) <= 0
        assert 3 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 9
