//! Colour, tables and trees, for a person at a terminal.

use std::fmt::Display;
use std::io::{IsTerminal, stdout};
use std::sync::LazyLock;

use clap::builder::styling::{AnsiColor, Style};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

use super::output;
pub use crate::wording::counted;
use crate::wording::roughly;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BUSY: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const PLACE: Style = AnsiColor::Cyan.on_default();

/// The text for one line of standard output. It may come from anyone, so it cannot steer the terminal.
pub fn paint(style: Style, text: impl Display) -> String {
    static COLOUR: LazyLock<bool> = LazyLock::new(|| output::wants_colour(stdout().is_terminal()));
    let visible = |c: char| if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.to_string() };
    let text: String = text.to_string().chars().map(visible).collect();
    if *COLOUR && !text.is_empty() { format!("{style}{text}{style:#}") } else { text }
}

/// The largest unit of the time since then, such as `5m`.
pub fn age(time: &Time) -> String {
    roughly(Timestamp::now().as_second() - time.0.as_second())
}

/// Aligned columns under a header, as kubectl prints them.
pub fn table(header: &[&str], rows: Vec<Vec<(Style, String)>>) -> String {
    let header = header.iter().map(|title| (STRONG, (*title).to_owned())).collect();
    let rows: Vec<Vec<_>> = std::iter::once(header).chain(rows).collect();
    let length = |row: &[(Style, String)], column: usize| row.get(column).map_or(0, |(_, text)| text.chars().count());
    let widths: Vec<_> = (0..rows[0].len()).map(|column| rows.iter().map(|row| length(row, column)).max()).collect();
    let line = |row: &Vec<(Style, String)>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, ((style, text), width))| {
            paint(*style, text) + &" ".repeat(width.unwrap_or(0) - length(row, column) + 3)
        });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A line, and the lines that hang from it.
pub struct Branch(pub String, pub Vec<Branch>);

impl Branch {
    pub fn leaf(line: String) -> Self {
        Self(line, Vec::new())
    }

    pub fn draw(&self) -> String {
        let mut text = format!("{}\n", self.0);
        self.draw_children("", &mut text);
        text
    }

    fn draw_children(&self, indent: &str, text: &mut String) {
        for (index, child) in self.1.iter().enumerate() {
            let (joint, below) = if index + 1 == self.1.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            *text += &format!("{}{}\n", paint(FAINT, format!("{indent}{joint}")), child.0);
            child.draw_children(&format!("{indent}{below}"), text);
        }
    }
}
