#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    trel::fuzz::path(input);
    trel::fuzz::place(input);
});
