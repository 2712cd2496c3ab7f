"""Running the searches of all outer folds, with repeated work done once."""
