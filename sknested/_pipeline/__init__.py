"""The fold-safe pipeline."""

from .._composites.registry import register_adapter
from .adapter import FoldSafePipelineAdapter
from .final_search import PreprocessedModel
from .fold_safe import FoldSafePipeline

register_adapter(FoldSafePipeline, FoldSafePipelineAdapter())
register_adapter(PreprocessedModel, FoldSafePipelineAdapter())
