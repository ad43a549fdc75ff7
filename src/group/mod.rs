//! The `group` layer.
