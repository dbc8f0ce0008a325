"""The stages of training. Each hands tasks to the slices and builds one part of the model."""
