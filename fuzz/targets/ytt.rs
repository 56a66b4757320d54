#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| trel::fuzz::ytt(input));
