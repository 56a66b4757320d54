//! The script, the stylesheet and the icon, which are in the program.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use sha2::{Digest as _, Sha256};

const FILES: [(&str, &str, &str); 3] = [
    ("page.css", "text/css; charset=utf-8", include_str!("../assets/page.css")),
    ("page.js", "text/javascript; charset=utf-8", include_str!("../assets/page.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// It changes with their content, so a browser may keep them for good.
pub static FOLDER: LazyLock<String> = LazyLock::new(|| {
    let digest = Sha256::digest(FILES.map(|(_, _, text)| text).concat());
    format!("/assets/{}", hex::encode(&digest[..6]))
});

/// During an upgrade, a replica can be asked for another's version. It answers with its own, which must not be kept.
pub async fn serve(Path((version, file)): Path<(String, String)>) -> Response {
    let caching = if FOLDER.ends_with(&version) { "max-age=31536000, immutable" } else { "no-store" };
    match FILES.into_iter().find(|(name, ..)| *name == file) {
        Some((_, media_type, text)) => ([(CONTENT_TYPE, media_type), (CACHE_CONTROL, caching)], text).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
