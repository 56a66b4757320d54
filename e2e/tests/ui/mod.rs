//! The web page, in Chromium.

mod access;
mod actions;
mod local;
mod overview;
mod release;
mod rollout;

use crate::support::*;

/// As WebDriver spells them.
const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";

const PASSWORD: &str = "correct-horse-battery";
/// It would log an error if it became an element.
const MARKUP: &str = "<img src=x onerror=console.error(1)>";

const SHOP: &str = include_str!("shop.yaml");

/// The spec of a release of [`SHOP`] with an overlay, and these of its values changed.
fn shop(values: Value) -> Value {
    let mut all = json!({"replicas": 2, "version": "1.4.2", "worker": "1.4.2", "greeting": "Hello", "cache": true});
    json_patch::merge(&mut all, &values);
    json!({
        "sources": [{"name": "app", "inline": {"shop.yaml": SHOP}}],
        "values": all,
        "overlays": [{"name": "production", "kustomize": {
            "images": [{"name": "shop/web", "newName": "registry.example.com/shop/web"}],
            "labels": [{"pairs": {"stage": "production"}}],
        }}],
    })
}
