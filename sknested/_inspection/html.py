from .page import as_fragment  # noqa: F401
