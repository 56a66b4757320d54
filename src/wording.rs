//! Keeps messages short, however many objects or bytes they are about.

/// Joins the first few items, and counts the rest.
pub fn abridged(items: impl IntoIterator<Item = impl ToString>, max: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(max).map(|item| item.to_string()).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}

pub fn shortened(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes - '…'.len_utf8())])
}
