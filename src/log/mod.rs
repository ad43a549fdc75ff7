//! The `log` layer.
