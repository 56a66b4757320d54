//! The cluster that one run of helm sees: it listens on loopback, and only reads.
//!
//! It answers on the thread that asked for the render, since that holds the rights, so it is no server of the usual
//! kind. client-go sends no token without TLS, so the secret that keeps other processes out is part of the address.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;

use super::discovery::{Discovery, Request};
use crate::files::{Answer, Lookup};
use crate::yaml::Diagnostic;

const MAX_REQUEST_BYTES: u64 = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(5);
const JSON: &str = "application/json";
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub struct ApiServer {
    listener: TcpListener,
    address: SocketAddr,
    prefix: String,
    discovery: Discovery,
    is_stopped: AtomicBool,
}

#[derive(Default)]
pub struct Served {
    pub lookups: Vec<Lookup>,
    /// The first lookup that could not be answered.
    pub failure: Option<Diagnostic>,
}

/// Ends [`ApiServer::serve`] when it is dropped.
pub struct Stopper<'a>(&'a ApiServer);

impl Drop for Stopper<'_> {
    fn drop(&mut self) {
        self.0.is_stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.0.address);
    }
}

impl ApiServer {
    pub fn bind(discovery: Discovery) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let prefix = format!("/{}", hex::encode(secret));
        Ok(Self { address: listener.local_addr()?, listener, prefix, discovery, is_stopped: AtomicBool::new(false) })
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.address, self.prefix)
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn stopper(&self) -> Stopper<'_> {
        Stopper(self)
    }

    pub fn serve(&self, answer: &Answer<'_>) -> Served {
        let mut served = Served::default();
        for stream in self.listener.incoming() {
            if self.is_stopped.load(Ordering::SeqCst) {
                break;
            }
            // helm reports a request that broke off.
            let _ = stream.and_then(|stream| self.respond(&stream, answer, &mut served));
        }
        served.lookups.sort();
        served.lookups.dedup();
        served
    }

    fn respond(&self, mut stream: &TcpStream, answer: &Answer<'_>, served: &mut Served) -> io::Result<()> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let lines = BufReader::new(stream.take(MAX_REQUEST_BYTES)).lines();
        let head: Vec<_> = lines.map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let path =
            head.first().and_then(|line| line.strip_prefix("GET ")?.split(' ').next()?.strip_prefix(&self.prefix));
        let (code, media_type, body) = match path.map_or(Request::Unknown, |path| self.discovery.route(path)) {
            Request::Document(document) => (200, JSON, document.to_string()),
            Request::Groups(groups) => (200, AGGREGATED, groups.to_string()),
            Request::Unknown => status(404, "NotFound", "the server could not find the requested resource"),
            Request::Lookup(lookup) => {
                let found = answer(&lookup);
                served.lookups.push(lookup);
                match found {
                    Ok(Some(json)) => (200, JSON, json),
                    Ok(None) => status(404, "NotFound", "not found"),
                    Err(error) => {
                        served.failure.get_or_insert(error);
                        status(400, "BadRequest", "the lookup failed")
                    }
                }
            }
        };
        let length = body.len();
        let headers = format!("Content-Type: {media_type}\r\nContent-Length: {length}\r\nConnection: close");
        stream.write_all(format!("HTTP/1.1 {code} -\r\n{headers}\r\n\r\n{body}").as_bytes())
    }
}

fn status(code: u16, reason: &str, message: &str) -> (u16, &'static str, String) {
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": reason, "message": message, "code": code});
    (code, JSON, status.to_string())
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;
    use crate::files::Target;

    #[test]
    fn only_a_read_with_the_secret_address_is_answered() {
        let target = Target { is_exact: true, ..Target::default() };
        let server = ApiServer::bind(Discovery::new("v1.34.3", &["v1/Secret".to_owned()], &target)).unwrap();
        let finds = |verb: &str, prefix: &str| {
            let mut stream = TcpStream::connect(server.address).unwrap();
            write!(stream, "{verb} {prefix}/api/v1/Secret HTTP/1.1\r\n\r\n").unwrap();
            io::read_to_string(stream).unwrap().contains("the secret")
        };
        thread::scope(|scope| {
            scope.spawn(|| server.serve(&|_| Ok(Some("the secret".to_owned()))));
            let _stop = server.stopper();
            assert!(finds("GET", &server.prefix));
            assert!(!finds("GET", "") && !finds("GET", "/guess") && !finds("DELETE", &server.prefix));
        });
    }
}
