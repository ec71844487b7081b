"""What effects are measured in, and how they are written for people."""

from dataclasses import dataclass

from secondguess.core.quantities import quantity_text

# A smaller effect on a probability would be written as 0.0 points.
LEAST_EFFECT = 0.0005


@dataclass(frozen=True)
class Scale:
    """An effect is shown ``factor`` times as large, in ``unit``. Under ``least``, it is no reason.

    With no ``decimals``, it is written as a quantity of any size.
    """

    name: str
    unit: str = ""
    factor: int = 1
    decimals: int | None = None
    least: float = LEAST_EFFECT

    def size_text(self, size: float) -> str:
        if self.decimals is None:
            return quantity_text(size) if size >= self.least / 100 else "0"
        return f"{self.factor * size:.{self.decimals}f}"

    def effect_text(self, effect: float) -> str:
        size = self.size_text(abs(effect))
        return ("-" if effect < 0 and size.strip("0.") else "+") + size

    def with_unit(self, size: float) -> str:
        return f"{self.size_text(size)} {self.unit}".rstrip()

    def method_note(self, mean_error: float) -> str:
        if not mean_error:
            return "The effects are exact."
        margin = f"{float(f'{self.factor * mean_error:.2g}'):,.10g} {self.unit}".rstrip()
        return (
            f"The effects are sampled, with a 95% margin of {margin} on average. "
            "More --samples narrow it."
        )


PROBABILITY = Scale("probability", "points", 100, 1)
LOG_ODDS = Scale("log-odds", decimals=2)


def target_scale(answer_range: float) -> Scale:
    """The target's own units. The range of the usual answers takes the place of 0 to 1."""
    return Scale("prediction", least=LEAST_EFFECT * (answer_range or 1))
