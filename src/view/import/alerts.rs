//! Gives each release the receivers of the Alerts that were about its resource.

use std::collections::HashSet;

use super::fate::{Fate, Plan};
use crate::convert::flux::{Alert, NOTIFICATION_GROUP};
use crate::engine::PLACEHOLDER;
use crate::k8s::ObjectId;
use crate::view::tree::Tree;
use crate::yaml::{Node, Origin};

pub struct Alerts {
    all: Vec<Alert>,
    /// Each Alert, also those that trel cannot take over, with its Provider.
    providers: Vec<(ObjectId, ObjectId)>,
}

impl Alerts {
    pub fn of(tree: &Tree<'_>) -> Self {
        let objects = tree.local_objects().filter(|(_, object)| object.id.group == NOTIFICATION_GROUP);
        // An address that a secret went into has no place in a release.
        let parse = |index: usize, json: &str| {
            let is_plain = tree.secrets(index).masker()(json) == json && !json.contains(PLACEHOLDER);
            Node::parse_json(json, &Origin::default()).ok().map(|document| (document, is_plain))
        };
        let mut documents = Vec::new();
        let mut providers = Vec::new();
        for (index, object) in objects {
            let Some((document, is_plain)) = parse(index, &object.json) else { continue };
            let id = tree.branches[index].placed(&object.id);
            if let Some(name) = document.str_at(&["spec", "providerRef", "name"]) {
                providers.push((id.clone(), ObjectId::new(NOTIFICATION_GROUP, "Provider", &id.namespace, name)));
            }
            documents.extend(is_plain.then_some((id, document)));
        }
        Self { all: Alert::all(&documents), providers }
    }

    /// The Alerts that are only about resources which move, and the Providers that no other Alert needs.
    pub fn unneeded(&self, tree: &Tree<'_>, plan: &Plan) -> HashSet<ObjectId> {
        let is_unneeded = |alert: &&Alert| {
            let covered = tree.branches.iter().enumerate().filter(|(_, it)| alert.covers(&it.id, &it.document));
            let moves: Vec<_> = covered.map(|(index, _)| plan.moves(index)).collect();
            !moves.is_empty() && !moves.contains(&false)
        };
        let mut unneeded: HashSet<_> = self.all.iter().filter(is_unneeded).map(|alert| alert.id.clone()).collect();
        let (idle, busy): (Vec<_>, Vec<_>) = self.providers.iter().partition(|(alert, _)| unneeded.contains(alert));
        let idle = idle.into_iter().filter(|(_, provider)| busy.iter().all(|(_, other)| other != provider));
        unneeded.extend(idle.map(|(_, provider)| provider.clone()));
        unneeded
    }

    pub fn carry_over(&self, tree: &Tree<'_>, plan: &mut Plan) {
        for alert in &self.all {
            let mut is_used = false;
            for index in 0..tree.branches.len() {
                // One that only wrapped this resource spoke for it.
                let wrapper =
                    tree.branches[index].parent.filter(|parent| matches!(plan.fates[*parent], Fate::Dissolved));
                let mut resources = wrapper.into_iter().chain([index]).map(|index| &tree.branches[index]);
                let is_covered = resources.any(|branch| alert.covers(&branch.id, &branch.document));
                let Some(release) = plan.release_mut(index).filter(|_| is_covered) else { continue };
                is_used = true;
                let caution = alert.add_to(&mut release.spec.notify, &tree.branches[index].id.namespace);
                plan.cautions.extend(caution.map(|caution| (index, caution)));
            }
            plan.cautions.extend(alert.warnings.iter().filter(|_| is_used).map(|warning| (0, warning.clone())));
        }
    }
}
