#![no_main]

ottla_fuzz::fuzz!(JSON_SCHEMA);
