//! Reads a ResourceQuota's refusal, which counts an object that is about to be replaced as well as its replacement.

use std::collections::BTreeMap;

use crate::k8s::Quantity;

/// The quotas that count objects without the prefix `count/`.
const COUNTS: [&str; 7] =
    ["configmaps", "persistentvolumeclaims", "pods", "replicationcontrollers", "resourcequotas", "secrets", "services"];

type Amounts = BTreeMap<String, Quantity>;

/// The amounts of each resource that would be exceeded.
pub struct Excess {
    requested: Amounts,
    used: Amounts,
    limited: Amounts,
}

impl Excess {
    pub fn parse(message: &str) -> Option<Self> {
        let (_, rest) = message.split_once("exceeded quota: ")?;
        let amounts = |label: &str| {
            let list = rest.split(", ").find_map(|part| part.strip_prefix(label))?;
            let amount =
                |pair: &str| pair.split_once('=').and_then(|(name, it)| Some((name.to_owned(), it.parse().ok()?)));
            list.split(',').map(amount).collect::<Option<Amounts>>()
        };
        Some(Self { requested: amounts("requested: ")?, used: amounts("used: ")?, limited: amounts("limited: ")? })
    }

    /// Whether there is room once the old object has gone. `old` is what was said of a second one like that.
    pub fn fits_without(&self, old: Option<&Self>) -> bool {
        self.requested.iter().all(|(name, requested)| {
            let is_count = name.starts_with("count/") || COUNTS.contains(&name.as_str());
            let freed = if is_count { Some(requested) } else { old.and_then(|old| old.requested.get(name)) };
            match (freed, self.used.get(name), self.limited.get(name)) {
                (Some(freed), Some(used), Some(limited)) => used.plus(*requested) <= limited.plus(*freed),
                _ => false,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_fits_if_it_needs_no_more_than_is_freed_and_free() {
        let excess = |name: &str, requested: &str, used: &str, limited: &str| {
            let amounts = format!("requested: {name}={requested}, used: {name}={used}, limited: {name}={limited}");
            Excess::parse(&format!("pods \"a\" is forbidden: exceeded quota: all, {amounts}")).unwrap()
        };
        assert!(excess("count/jobs.batch", "1", "2", "2").fits_without(None));
        assert!(!excess("pods", "1", "3", "2").fits_without(None), "it was over the limit already");
        let cpu = |requested| excess("requests.cpu", requested, "900m", "1");
        assert!(cpu("600m").fits_without(Some(&cpu("500m"))));
        assert!(!cpu("700m").fits_without(Some(&cpu("500m"))));
        assert!(!cpu("600m").fits_without(None));
    }
}
