//! Vectored encoding.
