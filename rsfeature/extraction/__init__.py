"""Read the labelled pixels of scenes into a training set."""
