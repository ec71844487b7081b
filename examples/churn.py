"""From a file of customers to a file of predictions. The customers are synthetic.

It writes customers.csv, churn.sg and predictions.csv in the current folder.
"""

from synthetic import churn_table

import secondguess as sg

churn_table(1000).to_csv("customers.csv", index=False)

# The ID, the words and the gaps all go in as they are.
table = sg.read_table("customers.csv")
model = sg.AutoClassifier().fit(table.drop(columns="churn"), table["churn"])
print(model.describe())
sg.save(model, "churn.sg")

new = churn_table(500, seed=1)
model = sg.load("churn.sg")
print(f"\nAccuracy on new customers: {model.score(new, new['churn']):.1%}")

risk = model.predict_proba(new)[:, list(model.classes_).index("yes")]
predictions = new[["customer id"]].assign(predicted=model.predict(new), risk=risk.round(3))
predictions.to_csv("predictions.csv", index=False)
print(f"\nThe likeliest to leave:\n{predictions.nlargest(5, 'risk').to_string(index=False)}")
