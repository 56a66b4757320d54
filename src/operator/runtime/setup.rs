//! What a release and a set both need around their work: a finalizer, and a ServiceAccount that exists.

use kube::ResourceExt;

use crate::api::{Kind, Reason};
use crate::operator::access::{FINALIZER, Grant, Reads};
use crate::operator::report::NotReady;

pub struct Setup {
    /// The watch takes a moment to bring a change of it back.
    has_finalizer: bool,
    /// Asked once, when the object is found to be deleted.
    is_uninstalling: Option<bool>,
    account: Reads,
}

fn has_finalizer(object: &impl Kind) -> bool {
    object.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

impl Setup {
    pub fn new<K: Kind>(grant: &Grant<K>, object: &K) -> Self {
        Self { has_finalizer: has_finalizer(object), is_uninstalling: None, account: grant.reads() }
    }

    pub fn update<K: Kind>(&mut self, old: &K, new: &K) {
        if old.finalizers() != new.finalizers() {
            self.has_finalizer = has_finalizer(new);
        }
    }

    pub fn has_finalizer(&self) -> bool {
        self.has_finalizer
    }

    pub async fn set_finalizer<K: Kind>(
        &mut self,
        grant: &Grant<K>,
        object: &K,
        is_wanted: bool,
    ) -> Result<(), NotReady> {
        if self.has_finalizer != is_wanted {
            grant.set_finalizer(object, is_wanted).await?;
            self.has_finalizer = is_wanted;
        }
        Ok(())
    }

    /// Says that the ServiceAccount is missing, if it is.
    pub async fn missing_account<K: Kind>(&self, grant: &Grant<K>, name: &str) -> Result<Option<NotReady>, NotReady> {
        if grant.has_service_account(&self.account, name).await? {
            return Ok(None);
        }
        let message = format!("ServiceAccount {}/{name} does not exist", grant.name().namespace);
        Ok(Some(NotReady::new(Reason::ServiceAccountMissing, message)))
    }

    pub async fn is_uninstalling<K: Kind>(&mut self, grant: &Grant<K>) -> Result<bool, NotReady> {
        match self.is_uninstalling {
            Some(known) => Ok(known),
            None => Ok(*self.is_uninstalling.insert(grant.is_uninstalling().await?)),
        }
    }
}
