#![no_main]

ottla_fuzz::fuzz!(PROTOBUF);
