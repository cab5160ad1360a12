"""From a source's columns and matrices to the stored features, by transforms that are saved with the model."""
