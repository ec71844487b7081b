"""From a file of loans to a model card, and a ranked list with reasons. The loans are synthetic.

It writes loans.csv, applications.csv, loans.sg, card.html and ranked.csv in the current folder.
"""

from synthetic import loan_table

import secondguess as sg

loan_table(3000).to_csv("loans.csv", index=False)
applications = loan_table(100, seed=1, first_month="2024-01-01").drop(columns="default")
applications.to_csv("applications.csv", index=False)

trained = sg.train(
    "loans.csv",
    "default",
    positive="yes",
    costs=(3, 1),  # A default costs three times as much as a good loan refused.
    time="applied",
    monotone={
        "income": -1,
        "amount": 1,
        "years employed": -1,
        "late in 6 months": 1,
        "late in 2 years": 1,
        "grade": ["A", "B", "C", "D", "E"],
    },
    drop=["applied", "sex"],  # The model never sees these,
    by="sex",  # but the card gives its figures by period and by sex.
    reason_groups={
        "The loan is large for the income": ["amount", "income"],
        "Payments were late": "late in *",
    },
    not_reasons="age",
    output="loans.sg",
)
print(trained)
trained.to_html("card.html")

sg.predict(
    "loans.sg", "applications.csv", keep="loan id", rank=True, reasons=3, output="ranked.csv"
)
riskiest = sg.read_table("ranked.csv").drop(columns=["prediction", "confidence"]).head(5)
print(f"\nThe riskiest applications:\n{riskiest.to_string(index=False)}")
print("\nThe card is in card.html, and the whole list in ranked.csv.")
