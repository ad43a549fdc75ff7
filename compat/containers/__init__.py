"""The checks of the image. `compat/image` runs them, on an engine that has the image `ottla`."""
