#![no_main]

use surmise_extract::Format;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let format = match bytes.first() {
        Some(b'<') => Format::Xml,
        Some(b'T') => Format::Ris,
        _ => Format::Medline,
    };
    surmise_fuzz::check_article_invariants(format, bytes)
});
