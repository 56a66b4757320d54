//! What this process is to its shard at this moment. Probes, pushes and every write to the API server go by it.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::stalls::Stalls;
use crate::sync::locked;

#[derive(Clone, Copy, Default)]
pub enum Role {
    /// It has not seen the Lease yet.
    #[default]
    Starting,
    Standby {
        /// Where the leader takes pushes.
        leader: Option<SocketAddr>,
    },
    /// The term runs out by itself, so a process that was frozen or cut off needs no news to stop writing.
    Leader { until: Instant },
}

#[derive(Default)]
pub struct Leadership {
    role: Mutex<Role>,
    is_stopping: AtomicBool,
    pub stalls: Arc<Stalls>,
}

impl Leadership {
    pub fn role(&self) -> Role {
        *locked(&self.role)
    }

    pub fn set(&self, role: Role) {
        *locked(&self.role) = role;
    }

    pub fn begin_stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    pub fn leads(&self) -> bool {
        matches!(self.role(), Role::Leader { until } if Instant::now() < until)
    }

    /// What it is ready as, or why it is not. A standby is ready, or an upgrade could never replace the leader.
    pub fn readiness(&self) -> Result<&'static str, &'static str> {
        match self.role() {
            _ if self.is_stopping.load(Ordering::Relaxed) => Err("stopping"),
            Role::Starting => Err("starting"),
            Role::Standby { .. } => Ok("standby"),
            Role::Leader { .. } if self.leads() => Ok("leader"),
            Role::Leader { .. } => Err("cannot renew the lease"),
        }
    }
}
