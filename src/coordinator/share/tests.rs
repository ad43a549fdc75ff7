//! The share coordinator, with time as an argument.
