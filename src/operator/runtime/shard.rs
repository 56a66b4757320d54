//! Which releases and sets are this operator's.

use std::collections::BTreeMap;

pub const LABEL: &str = "trel.dev/shard";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Sharding")]
pub struct Shard {
    /// Handle the releases and sets that have the label trel.dev/shard=NAME [default: those without the label]
    #[arg(id = "shard", long, value_name = "NAME", value_parser = name)]
    name: Option<String>,

    /// Of those, handle only the ones that match this label selector
    #[arg(long, value_name = "SELECTOR")]
    selector: Option<String>,
}

/// It is both a label's value and part of a Lease's name.
fn name(text: &str) -> Result<String, &'static str> {
    if text == "default" {
        return Err("leave the flag out for the default shard");
    }
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    let is_valid = text.len() <= 40 && text.split('-').all(is_word);
    is_valid.then(|| text.to_owned()).ok_or("expected at most 40 lower-case letters and digits, with hyphens between")
}

impl Shard {
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn lease(&self) -> String {
        self.name().map_or("trel".to_owned(), |name| format!("trel-{name}"))
    }

    pub fn selector(&self) -> String {
        let own = self.name().map_or(format!("!{LABEL}"), |name| format!("{LABEL}={name}"));
        let further = self.selector.as_deref().filter(|selector| !selector.trim().is_empty());
        further.map_or(own.clone(), |further| format!("{own},{further}"))
    }

    /// Selects what belongs to the other shards.
    pub fn others(&self) -> String {
        self.name().map_or(LABEL.to_owned(), |name| format!("{LABEL}!={name}"))
    }

    /// Gives a set's release the labels that make it this operator's too. The set's other labels are not passed on,
    /// since a tool that manages the set may take them as its own mark.
    pub fn pass_on(&self, set: &BTreeMap<String, String>, release: &mut BTreeMap<String, String>) {
        release.remove(LABEL);
        let selector = self.selector();
        let selected = selector.split([' ', ',', '=', '!', '(', ')']).filter_map(|word| set.get_key_value(word));
        release.extend(selected.map(|(key, value)| (key.clone(), value.clone())));
    }
}
