//! The static files in explorer/web, embedded in the binary.

macro_rules! embed_files {
    ($($path:literal)*) => { &[$(($path, include_bytes!(concat!("../../../explorer/web/", $path)))),*] };
}

const FILES: &[(&str, &[u8])] = embed_files!(
    "index.html" "icon.svg" "main.js" "api.js" "catalog.js" "dom.js" "values.js"
    "parts/details.js" "parts/editor.js" "parts/graph.js" "parts/plot.js" "parts/progress.js" "parts/proposals.js"
    "parts/reasons.js" "parts/review-card.js" "parts/review-queue.js" "parts/search.js" "parts/sentence.js"
    "parts/neighbourhood.js" "parts/table.js"
    "styles/base.css" "styles/parts.css" "styles/views.css"
    "views/explore.js" "views/models.js" "views/query.js" "views/review.js"
    "vendor/chart.umd.min.js" "vendor/codejar.js" "vendor/cytoscape.esm.min.mjs" "vendor/LICENSES.txt"
);

pub(super) struct Asset {
    pub media_type: &'static str,
    pub content: &'static [u8],
}

/// Returns the embedded file at `path`. The empty path is `index.html`.
pub(super) fn find_asset(path: &str) -> Option<Asset> {
    let path = if path.is_empty() { "index.html" } else { path };
    let (_, content) = FILES.iter().find(|(asset_path, _)| *asset_path == path)?;
    let media_type = match path.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" | "mjs" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    Some(Asset { media_type, content })
}
