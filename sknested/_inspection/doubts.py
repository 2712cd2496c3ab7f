from .uncertainty import doubt_notes  # noqa: F401
