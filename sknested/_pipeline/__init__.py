"""FoldSafePipeline."""

from .fold_safe import FoldSafePipeline, make_fold_safe_pipeline

__all__ = ["FoldSafePipeline", "make_fold_safe_pipeline"]
