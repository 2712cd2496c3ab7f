"""Finding steps whose output for a row depends on the other rows of the batch."""
