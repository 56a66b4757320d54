//! What a change asks of a release's ServiceAccount, and what of that it may not do.

use futures::StreamExt;

use super::observed::MAX_IN_FLIGHT;
use super::pair::Effect;
use super::report::ObjectDiff;
use crate::connection::Scoped;
use crate::view::rights::{Account, Roles};

fn verbs(effect: Effect) -> &'static [&'static str] {
    match effect {
        // An apply is a patch, which needs both rights to make an object.
        Effect::Create | Effect::Run => &["create", "patch"],
        Effect::Change => &["patch"],
        Effect::Replace => &["delete", "create", "patch"],
        Effect::Prune => &["delete"],
        Effect::Leave | Effect::Unknown => &[],
    }
}

fn refusal(account: &Account<'_>, verb: &str, change: &ObjectDiff) -> String {
    format!("{account} may not {verb} {}", change.object)
}

pub fn by_roles(roles: &Roles, account: &Account<'_>, changes: &[ObjectDiff]) -> Vec<String> {
    let refused = |change: &ObjectDiff| {
        let verb = verbs(change.effect).iter().find(|verb| roles.allow(account, verb, &change.object) == Some(false));
        Some(refusal(account, verb?, change))
    };
    changes.iter().filter_map(refused).collect()
}

pub async fn by_cluster(client: &Scoped, account: &Account<'_>, changes: &[ObjectDiff]) -> Vec<String> {
    let ask = async |change: &ObjectDiff| {
        for verb in verbs(change.effect) {
            if !account.may(client, verb, &change.object).await? {
                return Some(refusal(account, verb, change));
            }
        }
        None
    };
    let requests: Vec<_> = changes.iter().map(&ask).collect();
    let answers: Vec<_> = futures::stream::iter(requests).buffered(MAX_IN_FLIGHT).collect().await;
    answers.into_iter().flatten().collect()
}
