from .comparison import LeakageCurveDisplay  # noqa: F401
