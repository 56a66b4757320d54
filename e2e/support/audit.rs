//! What the operator asked of the API server, from the server's own audit log.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use k8s_openapi::jiff::Timestamp;

use super::{Value, World};

#[derive(Debug)]
pub struct Request {
    pub verb: String,
    /// `resource/name`.
    pub target: String,
    pub uri: String,
    /// Whether it was made as a release's ServiceAccount.
    pub is_impersonated: bool,
    pub code: u64,
    pub is_finished: bool,
}

impl Request {
    pub fn is_write(&self) -> bool {
        let is_question = self.uri.contains("dryRun") || self.uri.contains("accessreviews");
        !["get", "list", "watch"].contains(&&*self.verb) && !is_question
    }
}

/// A place in the log, and a time: a request is logged once it is answered, which may be after its effect is seen.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    offset: u64,
    time: Timestamp,
}

impl Mark {
    fn precedes(&self, event: &Value) -> bool {
        event["requestReceivedTimestamp"].as_str().unwrap().parse::<Timestamp>().unwrap() >= self.time
    }
}

impl World {
    pub fn audit_log(&self) -> File {
        File::open(self.plane().folder.join("audit.log")).unwrap()
    }

    pub fn mark(&self) -> Mark {
        Mark { offset: self.audit_log().metadata().unwrap().len(), time: Timestamp::now() }
    }

    /// A watch is listed twice: when it starts and when it has finished. The Lease is left out.
    pub fn requests(&self, since: Mark) -> Vec<Request> {
        self.requests_of("$NS-operator:trel", since)
    }

    /// Those of a ServiceAccount, written as `namespace:name`.
    pub fn requests_of(&self, account: &str, since: Mark) -> Vec<Request> {
        let mut log = self.audit_log();
        log.seek(SeekFrom::Start(since.offset)).unwrap();
        let user = self.text(&format!(r#""username":"system:serviceaccount:{account}""#));
        let lines = BufReader::new(log).lines().map(Result::unwrap).filter(|line| line.contains(&user));
        let request = |event: Value| {
            let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
            Request {
                verb: text("/verb"),
                target: format!("{}/{}", text("/objectRef/resource"), text("/objectRef/name")),
                uri: text("/requestURI"),
                is_impersonated: !event["impersonatedUser"].is_null(),
                code: event["responseStatus"]["code"].as_u64().unwrap_or(0),
                is_finished: event["stage"] == "ResponseComplete",
            }
        };
        // The first and the last line may be cut.
        lines
            .filter_map(|line| line.parse().ok())
            .filter(|event: &Value| event["verb"] == "watch" || since.precedes(event))
            .map(request)
            .filter(|request| !request.target.starts_with("leases/"))
            .collect()
    }

    /// The writes that create or change something, as `resource/name`.
    pub fn applies(&self, since: Mark) -> Vec<String> {
        self.writes(since).iter().filter_map(|write| Some(write.strip_prefix("patch ")?.to_owned())).collect()
    }

    /// Each write to a managed object, in order, as `verb resource/name`. A dry-run delete counts too.
    pub fn writes(&self, since: Mark) -> Vec<String> {
        let writes = self.requests(since).into_iter().filter(|request| request.is_impersonated && request.is_write());
        writes.map(|request| format!("{} {}", request.verb, request.target)).collect()
    }
}
