import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import secondguess as sg

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def output(name):
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    yield output
    plt.close("all")


def percentages(line):
    return [float(figure) for figure in re.findall(r"([\d.]+)%", line)]


def test_the_rectifier_wins_back_the_islands(run):
    before, after = percentages(run("rectifier_picture.py"))
    assert after > before + 4 and plt.imread("rectifier.png").std() > 0.05


def test_churn_goes_from_file_to_predictions(run):
    assert "Dropped 'customer id'" in run("churn.py")
    predictions = pd.read_csv("predictions.csv")
    assert len(predictions) == 500
    assert predictions["predicted"].eq("yes").equals(predictions["risk"] > 0.5)


def test_the_readmes_customers_raise_an_alarm_and_get_a_correction(run):
    run("customers.py")
    model = sg.train("customers.csv", "churn", model="logistic").model
    watched = sg.monitor(model, "june.csv")
    assert watched.alarm and list(watched.changed) == ["monthly charge"]
    assert str(sg.correct(model, "labelled.csv", effort="quick")).startswith("Corrected")


def test_the_audit_finds_the_exception_and_corrects_it(run):
    output = run("audit_and_correct.py")
    assert "tenure > 60 and internet = DSL" in " ".join(output.split("\n\n")[0].split())
    before, after = percentages(output.splitlines()[-1])
    assert after > before + 3 and "<svg" in Path("audit.html").read_text("utf-8")


def test_the_demo_corrects_a_model(run):
    output = run("demo.py")
    before, after = percentages(output.splitlines()[-1])
    assert after > before + 5 and "monthly charge >" in output


def test_a_lightgbm_booster_is_corrected_under_costs(run):
    lines = run("correct_lightgbm.py").splitlines()[-3:]
    old, limited, corrected = (float(line.split()[-1]) for line in lines)
    assert corrected < limited < old and percentages(lines[1])[-1] <= 5


def test_a_shops_database_gets_a_table_of_scored_customers(run):
    run("shop.py")
    sg.train("shop.db#past", "leaves", related="links.toml", effort="quick", output="model.sg")
    options = {"keep": "customer", "rank": True, "reasons": 2, "output": "shop.db#scores"}
    sg.predict("model.sg", "shop.db#today", related="links.toml", **options)
    scores = sg.read_table("shop.db#scores")
    assert sorted(scores["customer"]) == sg.read_table("shop.db#today")["customer"].tolist()
    assert scores["p(yes)"][0] > 0.8 and scores["reason 1"][0].startswith("orders: ")


def test_models_side_by_side(run):
    output = run("side_by_side.py")
    assert output.startswith("Over 3 tables") and "failed" not in output


def test_months_of_serving_end_in_a_promotion_and_a_rollback(run):
    output = run("months_after.py")
    steps = re.findall(r"(?:an|no) alarm|Corrected|Promoted|Rolled back", output)
    assert steps == [
        *["no alarm"] * 2,
        *("an alarm", "Corrected", "an alarm", "Promoted", "an alarm", "Rolled back", "no alarm"),
    ]
    first, corrected = sg.load("live.sg"), sg.load("previous.sg")
    served = [set(sg.read_table(f"served-{month}.jsonl")["version"]) for month in (4, 5, 6)]
    assert served == [{first.version_}, {corrected.version_}, {corrected.parent_}]
    assert "True accuracy over time" in Path("history.html").read_text("utf-8")


def test_loans_go_from_a_file_to_a_card_and_a_ranked_list(run):
    run("loans.py")
    card, ranked = Path("card.html").read_text("utf-8"), pd.read_csv("ranked.csv")
    assert all(x in card for x in ("Gaps by sex", "never rises", "Scores in each period"))
    assert len(ranked) == 100 and ranked["p(yes)"].is_monotonic_decreasing
    assert ranked["reason 1"][:20].notna().all()
    reasons = ranked.filter(like="reason").stack().dropna()
    assert {"Payments were late", "The loan is large for the income"} < set(reasons)
    assert not reasons.str.match("age|applied|sex|income|late").any()


def test_requests_are_routed_with_reasons_and_a_vendor_is_corrected(run):
    output, routed = run("route_requests.py"), pd.read_csv("routed.csv")
    about_loans = routed[routed["message"].str.contains("mortgage")]
    assert set(about_loans["prediction"]) == {"loans"}
    assert about_loans["reason 1"].str.match("message has .*mortgage").all()
    assert re.search(r"Alarm: 'message' has changed[^A]*'bitcoin'", output)
    before, after = percentages(output.splitlines()[-1])
    assert before < 60 and after > 95
