#![no_main]

ottla_fuzz::fuzz!(MESSAGE_SETS);
