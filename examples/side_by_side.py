"""Single models, ensembles and networks on the same folds of three of scikit-learn's tables.

It writes side_by_side.html in the current folder.
"""

from sklearn.datasets import load_breast_cancer, load_iris, load_wine

import secondguess as sg

models = {
    "one tree": "c45",
    "bagging": "bagging(c45, n_estimators=25)",
    "boosting": "adaboost(c45, n_estimators=25)",
    "forest": "forest(n_estimators=100)",
    "perceptron": "perceptron",
    "network": "mlp",
    "rectified Bayes": "nb+c45",
}
loaders = {"iris": load_iris, "wine": load_wine, "breast cancer": load_breast_cancer}
tables = {name: load(return_X_y=True, as_frame=True) for name, load in loaders.items()}

ranking = sg.compare(models, tables, cv=5)
print(ranking)
ranking.to_html("side_by_side.html")
