"""The assorter-rectifier method beside its parts, on a table that scikit-learn ships."""

from sklearn.datasets import load_breast_cancer

import secondguess as sg

data = load_breast_cancer(as_frame=True)
X, y = data.data, data.target_names[data.target]

print("Breast tumours: naive Bayes ranks the classes, and a second model may overrule it.\n")
print(sg.compare(["nb", "c45", "knn", "nb+c45", "nb+knn", "auto"], X, y))

print("\nWhat the rectifier in nb+knn learned:\n")
print(sg.make_model("nb+knn").fit(X, y).describe())
