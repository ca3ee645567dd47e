"""The README's figure: `Auto` beside GOMEA and elitist I-FCA, on a problem for each.

python -m experiments.portfolio
"""

from pathlib import Path

from matplotlib.figure import Figure

import jaxeda
from jaxeda import plots, problems
from jaxeda.algorithms.edas.ifca import elitist_ifca

if __name__ == "__main__":
    titles = "Traps of order 4", "OneMax behind 120 XOR maps"
    both = (
        problems.scramble(problems.trap(60, order=4), 0),
        problems.scramble(problems.onemax(60), 120),
    )
    algorithms = {"Auto": jaxeda.Auto(), "GOMEA": jaxeda.GOMEA(), "elitist I-FCA": elitist_ifca(60)}
    figure = Figure((9, 3), layout="constrained")
    for axes, title, problem in zip(figure.subplots(1, 2, sharey=True), titles, both, strict=True):
        results = {
            name: jaxeda.solve(problem, algorithm, seeds=32, max_evaluations=300_000)
            for name, algorithm in algorithms.items()
        }
        plots.runtime_distribution(results, axes).set_title(f"{title}, 60 bits, 32 runs")
        axes.set_xlim(1e3, 3e5)
        axes.lines[0].set_linewidth(3.5)
        axes.legend()
        axes.label_outer()
    figure.savefig(Path(__file__).parents[1] / "docs" / "portfolio.png", dpi=110)
