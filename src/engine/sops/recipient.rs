//! Opens a file's data key with age. It runs outside the sandbox, where the keys are, so its work has limits.

use std::io::Read;

use age::armor::ArmoredReader;
use age::{Decryptor, Identity, IdentityFile};

use crate::yaml::{Diagnostic, Result};

/// sops writes a few hundred bytes for each recipient.
const LONGEST_SEALED_KEY: usize = 4 << 10;
const MAX_IDENTITIES: usize = 1000;

/// `keys` has age identities among its lines.
pub fn data_key(sealed: &str, keys: &str) -> Result<Option<Vec<u8>>> {
    let files = keys.lines().filter_map(|line| IdentityFile::from_buffer(line.trim().as_bytes()).ok());
    let identities = files.filter_map(|file| file.into_identities().ok()).flatten();
    let identities: Vec<_> = identities.take(MAX_IDENTITIES + 1).collect();
    if identities.len() > MAX_IDENTITIES {
        return Err(Diagnostic::error(format!("the age keys are past the limit of {MAX_IDENTITIES}")));
    }
    if sealed.len() > LONGEST_SEALED_KEY {
        return Ok(None);
    }
    let open = || {
        let decryptor = Decryptor::new_buffered(ArmoredReader::new(sealed.as_bytes())).ok()?;
        let mut plain = decryptor.decrypt(identities.iter().map(|identity| &**identity as &dyn Identity)).ok()?;
        let mut key = Vec::new();
        plain.read_to_end(&mut key).ok()?;
        Some(key)
    };
    Ok(open())
}
