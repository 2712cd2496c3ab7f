"""The figures of a report's HTML page."""

import io
import warnings
from typing import Any

import numpy as np

from .feature_stability import FeatureStabilityDisplay
from .nested_score import NestedScoreDisplay
from .selection import SelectionDisplay

_DISPLAYS: dict[str, Any] = {
    "Scores by fold": NestedScoreDisplay,
    "Inner score along each parameter": SelectionDisplay,
    "Most often selected features": FeatureStabilityDisplay,
}


def figures_for(report: Any) -> list[tuple[str, bytes]]:
    """Return the title and PNG image of each display that has something to show."""
    try:
        # Not pyplot, which would open windows and keep the figures alive.
        from matplotlib.figure import Figure
    except ImportError:
        return []
    figures = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        for title, kind in _DISPLAYS.items():
            try:
                display = kind._of(report)
            except ValueError:
                continue
            if np.isnan(getattr(display, "stability", 0)):
                continue
            figure, image = (
                Figure(display._figure_size(), layout="constrained"),
                io.BytesIO(),
            )
            display.plot(figure.subplots())
            figure.savefig(image, format="png", dpi=100, metadata={"Software": None})
            figures.append((title, image.getvalue()))
    return figures
