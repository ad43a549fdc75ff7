//! The field encodings of internal topics.
