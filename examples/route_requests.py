"""Route requests from a file, with reasons; see a new topic; and correct a vendor's classifier.

The requests are synthetic. It writes requests.csv, inbox.csv, router.sg, routed.csv and
corrected.sg in the current folder.
"""

import numpy as np
from synthetic import request_table

import secondguess as sg

request_table(1200).to_csv("requests.csv", index=False)
request_table(200, seed=1).drop(columns="team").to_csv("inbox.csv", index=False)

print(sg.train("requests.csv", "team", effort="quick", output="router.sg"))
routed = sg.predict("router.sg", "inbox.csv", reasons=1, keep=["request", "message"])
routed.to_csv("routed.csv", index=False)
for message, team, reason in routed[["message", "prediction", "reason 1"]][:5].to_numpy():
    print(f"\n{message}\n  goes to {team}, because the {reason}")

# Months later, people have begun to ask about something else. The model file alone can tell.
later = request_table(600, seed=2, crypto=True)
print(f"\n{sg.monitor('router.sg', later.drop(columns='team'))}\n")


def vendor(messages):
    """Any classifier of texts that gives only its answer would do, such as a language model."""
    keywords = {"card|pin": "cards", "loan|rate|repay|mortgage": "loans", "recognise": "fraud"}
    found = [messages.str.contains(pattern, case=False) for pattern in keywords]
    return np.select(found, list(keywords.values()), "transfers")


later["vendor"] = vendor(later["message"])
print(sg.correct(None, later, "team", predicted="vendor", output="corrected.sg"))

future = request_table(2000, seed=3, crypto=True)
future["vendor"] = vendor(future["message"])
before = (future["vendor"] == future["team"]).mean()
after = (sg.predict("corrected.sg", future)["prediction"] == future["team"]).mean()
print(f"\nOn 2,000 more, the vendor is {before:.1%} right, and {after:.1%} once corrected.")
