#![no_main]

use surmise_extract::Format;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let format = if bytes.starts_with(b"<") { Format::Xml } else { Format::BiocJson };
    surmise_fuzz::check_article_invariants(format, bytes)
});
