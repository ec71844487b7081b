"""Three files of synthetic customers, on which to try the commands of the README."""

from synthetic import churn_table

churn_table(1000).to_csv("customers.csv", index=False)

# By June a rival has come, and monthly charges have risen.
later = churn_table(1500, seed=1, rival=True)
later["monthly charge"] += 10
later[:1000].drop(columns="churn").to_csv("june.csv", index=False)
later[1000:].to_csv("labelled.csv", index=False)
print("Wrote customers.csv, june.csv and labelled.csv.")
