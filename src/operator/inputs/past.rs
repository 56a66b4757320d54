//! What a render needs to know of the revisions before it.

use std::sync::{Arc, OnceLock};

use tokio::runtime::Handle;

use crate::api::TemplateReleaseStatus;
use crate::apply::Render;
use crate::connection::Error;
use crate::k8s::ObjectId;
use crate::state::{Histories, Novelty, Offer, State, Store};

pub struct Past {
    pub(super) histories: Histories,
    /// Without its inventory.
    state: Arc<State>,
    /// What the status calls the render that is applied, if the state is lost.
    lost_digest: Option<String>,
    store: Store,
    stored: OnceLock<Result<Option<Render>, Error>>,
}

impl Past {
    pub fn new(state: Arc<State>, status: Option<&TemplateReleaseStatus>, store: Store) -> Self {
        let lost = status.filter(|status| state.current().is_none() && status.revision.is_some());
        Self {
            histories: lost.map_or_else(|| Histories::of_state(&state), |status| Histories::of_status(status, true)),
            state,
            lost_digest: lost.and_then(|status| status.digest.clone()),
            store,
            stored: OnceLock::new(),
        }
    }

    /// Whether a render that repeats the current revision shows that no new one is due.
    pub(super) fn is_unchanged(&self, offer: &Offer, rolls_back: bool) -> bool {
        let mut state = State::clone(&self.state);
        state.recognise(offer);
        state.novelty(offer, rolls_back) != Novelty::New || self.lost_digest == Some(offer.render.to_string())
    }

    /// An object as the current revision has it. It blocks.
    pub(super) fn stored(&self, id: &ObjectId) -> Result<Option<String>, Error> {
        let Some(current) = self.state.current() else { return Ok(None) };
        let load =
            || Ok(Handle::current().block_on(self.store.get(&current.render))?.and_then(|packed| packed.render()));
        let render = self.stored.get_or_init(load).as_ref().map_err(Clone::clone)?;
        Ok(render
            .as_ref()
            .and_then(|render| render.get(id).or_else(|| render.other_hook(id)))
            .map(|manifest| manifest.value().to_string()))
    }
}
