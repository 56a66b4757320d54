//! Shows a long list a page at a time.

use maud::{Markup, html};

use crate::ui::link::Link;

/// The page that the address asks for, counted from 1, and kept within those that there are.
pub fn current(here: &Link, pages: usize) -> usize {
    here.get("page").parse().unwrap_or(1).clamp(1, pages.max(1))
}

pub fn links(here: &Link, pages: usize) -> Markup {
    let page = current(here, pages);
    html! {
        @if pages > 1 {
            nav.pages aria-label="Pages" {
                @if page > 1 { a #previous-page .button href=(here.with("page", page - 1)) data-stay="top" { "Previous" } }
                span { "Page " (page) " of " (pages) }
                @if page < pages { a #next-page .button href=(here.with("page", page + 1)) data-stay="top" { "Next" } }
            }
        }
    }
}

/// The items of the current page, and the links to the others.
pub fn paged<'a, T>(here: &Link, items: &'a [T], size: usize) -> (&'a [T], Markup) {
    let pages = items.len().div_ceil(size);
    (items.chunks(size).nth(current(here, pages) - 1).unwrap_or_default(), links(here, pages))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_does_not_exist_gives_the_nearest() {
        for (page, expected) in [("", &[1, 2][..]), ("0", &[1, 2]), ("x", &[1, 2]), ("2", &[3]), ("9", &[3])] {
            assert_eq!(paged(&Link::home().with("page", page), &[1, 2, 3], 2).0, expected, "{page}");
        }
        assert!(paged::<u8>(&Link::home(), &[], 2).0.is_empty());
    }
}
