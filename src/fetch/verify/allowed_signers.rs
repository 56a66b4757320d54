//! One line of an `allowed_signers` or `authorized_keys` file, or of a `.pub` file.

use std::time::UNIX_EPOCH;

use ssh_key::PublicKey;
use ssh_key::public::KeyData;

use super::verdict::NEVER;
use crate::yaml::{Diagnostic, Result};

pub struct Signer {
    pub key: KeyData,
    pub is_revoked: bool,
    /// It signs certificates, and no commits.
    pub is_authority: bool,
    /// Patterns, of which a certificate's principal must match one.
    pub principals: String,
    /// Patterns too.
    pub namespaces: String,
    pub valid_after: u64,
    pub valid_before: u64,
}

pub fn parse(line: &str) -> Result<Signer> {
    let words = split(line, &[' ', '\t']);
    let key_at = |index: usize| PublicKey::from_openssh(&words.get(index..index + 2)?.join(" ")).ok();
    let found = (0..=2).find_map(|index| Some((index, key_at(index)?)));
    let (index, key) = found.ok_or_else(|| Diagnostic::error("it holds no SSH public key"))?;
    let mut signer = Signer {
        key: key.key_data().clone(),
        is_revoked: false,
        is_authority: false,
        principals: "*".to_owned(),
        namespaces: "*".to_owned(),
        valid_after: 0,
        valid_before: NEVER,
    };
    match words[..index] {
        ["@revoked", ..] => signer.is_revoked = true,
        ["@cert-authority", ..] => return Err(Diagnostic::error("it is the authority of hosts, and not of users")),
        // Principals, or the options of authorized_keys, of which most are about logins.
        [either] => {
            for option in split(either, &[',']) {
                signer.take(option)?;
            }
        }
        [principals, options] => {
            signer.principals = principals.trim_matches('"').to_owned();
            for option in split(options, &[',']) {
                if !signer.take(option)? {
                    return Err(Diagnostic::error("it has an option that allowed_signers does not know"));
                }
            }
        }
        _ => {}
    }
    Ok(signer)
}

impl Signer {
    /// Returns whether the option is known.
    fn take(&mut self, option: &str) -> Result<bool> {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let value = value.trim_matches('"');
        match &*name.to_ascii_lowercase() {
            "cert-authority" => self.is_authority = true,
            "principals" => self.principals = value.to_owned(),
            "namespaces" => self.namespaces = value.to_owned(),
            "valid-after" => self.valid_after = time(value)?,
            "valid-before" | "expiry-time" => self.valid_before = time(value)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Splits at these characters, outside double quotes.
fn split<'a>(text: &'a str, separators: &[char]) -> Vec<&'a str> {
    let mut is_quoted = false;
    let mut previous = ' ';
    let parts = text.split(|letter: char| {
        is_quoted ^= letter == '"' && previous != '\\';
        previous = letter;
        !is_quoted && separators.contains(&letter)
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// Always in UTC, so that every machine comes to the same verdict.
fn time(written: &str) -> Result<u64> {
    let digits = written.trim_end_matches(['Z', 'z']);
    let malformed = || Diagnostic::error("its time is not like YYYYMMDD, YYYYMMDDHHMM or YYYYMMDDHHMMSS");
    if ![8, 12, 14].contains(&digits.len()) || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(malformed());
    }
    let all = format!("{digits:0<14}");
    let text = format!("{}-{}-{}T{}:{}:{}Z", &all[..4], &all[4..6], &all[6..8], &all[8..10], &all[10..12], &all[12..]);
    let time = humantime::parse_rfc3339(&text).map_err(|_| malformed())?;
    Ok(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
}

/// As OpenSSH matches a list of patterns, with `*`, `?` and a `!` that excludes.
pub fn matches(patterns: &str, text: &str) -> bool {
    let mut is_match = false;
    for pattern in patterns.split(',') {
        match pattern.strip_prefix('!') {
            Some(excluded) if matches_one(excluded, text) => return false,
            Some(_) => {}
            None => is_match |= matches_one(pattern, text),
        }
    }
    is_match
}

fn matches_one(pattern: &str, text: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern == text;
    }
    let expression = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    regex::Regex::new(&format!("(?s)^{expression}$")).is_ok_and(|expression| expression.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key() -> String {
        let key = ssh_key::private::Ed25519Keypair::from_seed(&[7; 32]).public;
        PublicKey::from(key).to_openssh().unwrap()
    }

    #[test]
    fn options_are_read_from_either_kind_of_file() {
        let read = |before: &str| {
            let signer = parse(&format!("{before} {} a \"comment", key())).map_err(|error| error.to_string())?;
            Ok::<_, String>((signer.is_authority, signer.principals, signer.namespaces, signer.valid_before))
        };
        for (before, is_authority, principals, namespaces, end) in [
            ("", false, "*", "*", NEVER),
            ("a@example.com,b@example.com", false, "*", "*", NEVER),
            (r#"restrict,command="echo \"a, b\" c",expiry-time="19700102""#, false, "*", "*", 86400),
            (r#"cert-authority,principals="a,b""#, true, "a,b", "*", NEVER),
            (r#""a b" Cert-Authority,namespaces="git,file",valid-before="197001010001Z""#, true, "a b", "git,file", 60),
        ] {
            assert_eq!(read(before), Ok((is_authority, principals.into(), namespaces.into(), end)), "{before}");
        }
        for before in
            ["a namespace=git", "a valid-after=2020", "a valid-after=20201301", "a valid-after=2020é01", "a b c"]
        {
            assert!(read(before).is_err(), "{before}");
        }
    }

    #[test]
    fn a_pattern_matches_the_whole_text_unless_another_excludes_it() {
        for (text, is_match) in [("a@a.b", true), ("x@a.b", false), ("a@a.bc", false), ("a@axb", false), ("me", true)] {
            assert_eq!(matches("*@a.b,!x@*,m?", text), is_match, "{text}");
        }
    }
}
