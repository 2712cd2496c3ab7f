"""FoldSafePipeline."""
