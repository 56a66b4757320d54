//! Keeps what charts generate at its live value. What differs between two renders of equal inputs is generated.

mod certificate;
mod checksums;
mod decide;
mod escapes;
mod fields;
mod hashes;
mod live;
mod locate;
mod parts;
mod pem;
mod renewal;
mod spans;
mod substitute;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;

use self::decide::Policy;
use self::live::LiveObjects;
use super::context::Context;
use super::history::Expiry;
use super::object::Draft;
use crate::files::Withheld;
use crate::yaml::{Identity, Result};

/// Returns the keys that have kept their live value. `build` renders the same inputs again.
pub fn keep(
    context: &Context<'_>,
    objects: &mut Vec<Draft>,
    identities: &mut Vec<Identity>,
    build: impl Fn() -> Result<(Vec<Draft>, Vec<Identity>)>,
) -> Result<Vec<String>> {
    let history = &context.input.history;
    if !context.charts.borrow().has_any || (history.is_template && !history.keeps_random) {
        return Ok(Vec::new());
    }
    let is_takeover = context.charts.borrow().is_takeover;
    let keeps_all = is_takeover || history.keeps_random;
    let live = LiveObjects::new(context.cluster);
    let build_without = |withheld: Vec<Withheld>| {
        let warnings = context.warnings.take();
        context.charts.borrow_mut().withheld = withheld;
        context.charts.borrow_mut().is_repeat = true;
        let built = build();
        context.warnings.replace(warnings);
        built
    };

    let renewed = renewal::asked(objects, &live)?;
    let looked_up = context.charts.borrow().looked_up.clone();
    if renewed.iter().any(|one| looked_up.contains(&renewal::id_of(one))) {
        // The chart would keep the value by itself.
        (*objects, *identities) = build_without(renewed.clone())?;
    }
    let build_without = |withheld| build_without(withheld).map(|(objects, _)| objects);
    let again = LazyCell::new(|| build_without(renewed.clone()));
    let mut kept = Vec::new();
    if keeps_all || live.has_changed_secret(objects)? {
        let fields = fields::differing(objects, again.as_ref().map_err(Clone::clone)?, &live, &renewed)?;
        let passwords = hashes::passwords(objects, &context.charts.borrow().values);
        let policy = Policy { keeps_all, is_takeover, encrypts: context.charts.borrow().encrypts };
        let decision = decide::decide(&fields, &passwords, policy);
        context.warn(decision.warnings);
        for (field, value) in fields.iter().zip(decision.values) {
            if field.key.is_some() && field.live.as_ref() == Some(&value) {
                kept.push(field.name.clone());
            }
            field.set(objects, &value);
        }
    }

    let doubtful = checksums::changed_without_cause(objects, &live)?;
    if !doubtful.is_empty() {
        // A chart that looks up its own Secret hashed a random one when it was installed.
        let own = objects.iter().filter(|object| object.id.is_secret() && looked_up.contains(&object.id));
        let own: Vec<_> = own.map(|secret| renewal::whole(&secret.id)).collect();
        // Some refuse an upgrade without their passwords, and others cannot read a scrambled certificate.
        let blinded =
            |is_scrambled| build_without(own.iter().map(|one| Withheld { is_scrambled, ..one.clone() }).collect()).ok();
        let blind = if own.is_empty() { None } else { blinded(false).or_else(|| blinded(true)) };
        if let Some(other) = blind.as_ref().or_else(|| again.as_ref().ok()) {
            checksums::keep_random(objects, other, doubtful);
        }
    }
    Ok(kept)
}

/// Of the certificates that stay as they are until someone asks for new ones.
pub fn first_expiry(context: &Context<'_>, objects: &[Draft]) -> Option<Expiry> {
    let secrets = objects.iter().filter(|object| context.charts.borrow().has_any && object.id.is_secret());
    let mut all = Vec::new();
    for secret in secrets {
        let values = live::secret_values(&secret.root);
        // A bundle of authorities that someone trusts is not theirs to renew.
        let has_key = values.values().any(|value| pem::blocks(value).any(|block| !block.is_certificate()));
        for (key, value) in values.iter().filter(|_| has_key) {
            let first = pem::blocks(value).find(pem::Block::is_certificate);
            all.extend(first.and_then(|block| certificate::expiry(&block, fields::key_name(&secret.id, key))));
        }
    }
    all.into_iter().min_by_key(|expiry| expiry.warn_from)
}
