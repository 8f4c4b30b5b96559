#![no_main]

use surmise_extract::Format;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| surmise_fuzz::check_article_invariants(Format::Conllu, bytes));
