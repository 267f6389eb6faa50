"""Every file that users write, read into the model."""
