"""Running the paper's experiment on a folder of its tables."""

from collections import defaultdict
from pathlib import Path

from secondguess.arrays import Codes
from secondguess.errors import OptionError, suggestion
from secondguess.experiments.paper.files import find_tables
from secondguess.experiments.paper.protocol import Family, paper_problem
from secondguess.experiments.paper.published import ASSORTERS, MEANS, RECTIFIERS
from secondguess.experiments.paper.reproduction import Reproduction, TableRun
from secondguess.experiments.progress import run_all


def reproduce(folder: Path, models: str | None = None, n_jobs: int | None = None) -> Reproduction:
    """Run the comma-separated ``models``, or else all 40, on the tables that the folder has."""
    chosen = list(MEANS) if models is None else _find_models(models)
    by_first_learner = defaultdict(list)
    for model in chosen:
        by_first_learner[model.split("+")[0]].append(model)

    paths = find_tables(folder)
    problems = {name: paper_problem(name, path) for name, path in paths.items()}
    families = [
        Family(problem, fold, models)
        for problem in problems.values()
        for fold in problem.folds
        for models in by_first_learner.values()
    ]
    answers: dict[object, dict[str, list[Codes]]] = {
        problem: {model: [] for model in chosen} for problem in problems.values()
    }
    for family, found in zip(families, run_all(Family.run, families, n_jobs), strict=True):
        for model, codes in found.items():
            answers[family.problem][model].append(codes)
    runs = {
        name: TableRun(paths[name].stem, problem, answers[problem])
        for name, problem in problems.items()
    }
    return Reproduction(chosen, runs)


def _find_models(text: str) -> list[str]:
    names = ["".join(name.lower().split()) for name in text.split(",")]
    for name in names:
        if name not in MEANS:
            raise OptionError(
                f"The paper has no model {name!r}.{suggestion(name, MEANS)} Its assorters are "
                f"{', '.join(ASSORTERS)}, and its rectifiers {', '.join(RECTIFIERS)}. "
                "Name one alone, or a pair such as aode+c45 or aode+c45+append."
            )
    return list(dict.fromkeys(names))
