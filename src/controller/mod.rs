//! The `controller` layer.
