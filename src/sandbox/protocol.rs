//! What a worker and its parent say to each other: messages in postcard, each after its length.
//!
//! The parent sends a [`Job`]. The worker sends [`Message`]s, and gets an answer to each question.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::{CelRule, HealthCode, Input, Policies, Subject};
use crate::files::{Chart, Dependency, KeyRequest, Lookup, Target};
use crate::k8s::ObjectId;

#[derive(Serialize, Deserialize)]
pub enum Job {
    Render(Box<Input>),
    Explain(Box<Input>, Subject),
    Graph(Box<Input>),
    /// Policies, and the JSON of the objects to check.
    Check(Policies, Vec<String>),
    /// A health rule's source, and the JSON of the object to judge.
    Health(HealthCode, String),
    /// A health rule that is only to be parsed.
    ParseCel(CelRule),
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Locate(String),
    Read(String),
    Walk(String),
    WalkChart(String),
    List(String),
    Dependency(Dependency),
    Checkout {
        url: String,
        reference: String,
    },
    Download(String),
    Template(Chart),
    Install(Chart, Target),
    Scope {
        api_version: String,
        kind: String,
    },
    Namespace(String),
    Capabilities,
    Find {
        id: ObjectId,
        read: bool,
    },
    LookUp(Lookup),
    Live {
        api_version: String,
        id: ObjectId,
    },
    HelmRecord {
        namespace: String,
        name: String,
    },
    Entropy {
        source: String,
        parameter: String,
        pattern: String,
        position: usize,
    },
    DataKey(String),
    UnwrapKeys(KeyRequest),
    /// The file whose code runs now. It is no question.
    Running(String),
    /// The job's result comes next.
    Done {
        is_fat: bool,
    },
}

pub fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; size_of::<u64>()]).map_err(io::Error::other)?;
    let (header, body) = frame.split_at_mut(size_of::<u64>());
    header.copy_from_slice(&(body.len() as u64).to_le_bytes());
    stream.write_all(&frame)
}

/// Fails with `FileTooLarge`, before reading it, on a message of more than `limit` bytes.
pub fn receive<T: DeserializeOwned>(mut stream: impl Read, limit: u64) -> io::Result<T> {
    let mut header = [0; size_of::<u64>()];
    stream.read_exact(&mut header)?;
    let length = u64::from_le_bytes(header);
    if length > limit {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut body = vec![0; length as usize];
    stream.read_exact(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
