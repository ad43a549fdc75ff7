//! The `partition` layer.
