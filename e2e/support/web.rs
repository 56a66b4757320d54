//! A web server on loopback that remembers what it was asked, and a certificate authority for it.

use std::collections::HashMap;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use sha2::{Digest, Sha256};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use super::tools::run;
use crate::control_plane::process::Scratch;

/// `ca.crt`, and `tls.crt` and `tls.key` for localhost.
pub static PKI: LazyLock<Scratch> = LazyLock::new(|| {
    let folder = Scratch::new().unwrap();
    let request = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    let leaf = "-subj /CN=localhost -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1";
    for rest in ["-subj /CN=test -keyout ca.key -out ca.crt", leaf] {
        run(Command::new("openssl").current_dir(folder.join("")), &format!("{request} {rest}"));
    }
    folder
});

pub fn authority() -> String {
    pki("ca.crt")
}

pub fn pki(file: &str) -> String {
    fs::read_to_string(PKI.join(file)).unwrap()
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    /// By their names in lower case.
    headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn without_header(&self, name: &str) -> Self {
        let mut request = self.clone();
        request.headers.remove(name);
        request
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

pub struct Reply {
    pub status: u16,
    /// Each ends with CRLF.
    pub headers: String,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, headers: String::new(), body: body.into() }
    }

    pub fn with_header(status: u16, header: &str) -> Self {
        Self { status, headers: format!("{header}\r\n"), body: Vec::new() }
    }

    pub fn redirect(to: &str) -> Self {
        Self::with_header(307, &format!("Location: {to}"))
    }

    pub fn unauthorized() -> Self {
        Self::with_header(401, "WWW-Authenticate: Basic realm=\"test\"")
    }
}

/// Answers with the files of a folder, as a static web server does.
pub fn files(folder: PathBuf) -> impl Fn(&Request) -> Reply + Clone {
    move |request| {
        let Ok(body) = fs::read(folder.join(request.path[1..].split('?').next().unwrap())) else {
            return Reply { status: 404, ..Reply::ok("") };
        };
        let tag = format!("\"{}\"", sha256(&body));
        let unchanged = Reply::with_header(304, &format!("ETag: {tag}"));
        if request.header("if-none-match") == tag { unchanged } else { Reply { status: 200, body, ..unchanged } }
    }
}

/// The same answers, only for a request with one of these Authorization headers.
pub fn only_for(logins: &'static [&str], answer: impl Fn(&Request) -> Reply) -> impl Fn(&Request) -> Reply {
    move |request| {
        if logins.contains(&request.header("authorization")) { answer(request) } else { Reply::unauthorized() }
    }
}

/// Each request, with the status of its answer once it has one.
type Log = Mutex<Vec<(Request, Option<u16>)>>;

pub struct WebServer {
    pub url: String,
    log: Arc<Log>,
}

impl WebServer {
    pub fn http(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start("http://127.0.0.1", None, answer)
    }

    pub fn https(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::with_tls(&PKI.join("tls"), WebPkiClientVerifier::no_client_auth(), answer)
    }

    /// It has the `.crt` and the `.key` at this path, and wants a certificate from [`PKI`]'s authority.
    pub fn mutual(own: &Path, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(PKI.join("ca.crt")).unwrap()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), aws_lc_rs::default_provider().into());
        Self::with_tls(own, clients.build().unwrap(), answer)
    }

    fn with_tls(
        own: &Path,
        clients: Arc<dyn ClientCertVerifier>,
        answer: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let chain = vec![CertificateDer::from_pem_file(own.with_extension("crt")).unwrap()];
        let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_client_cert_verifier(clients);
        let tls =
            tls.with_single_cert(chain, PrivateKeyDer::from_pem_file(own.with_extension("key")).unwrap()).unwrap();
        Self::start("https://localhost", Some(tls.into()), answer)
    }

    fn start(
        site: &str,
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("{site}:{}", listener.local_addr().unwrap().port()), log: Arc::default() };
        let shared = Arc::new((answer, server.log.clone()));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (shared, tls) = (shared.clone(), tls.clone());
                std::thread::spawn(move || match tls {
                    Some(tls) => {
                        serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &shared.0, &shared.1)
                    }
                    None => serve(stream, &shared.0, &shared.1),
                });
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().iter().map(|(request, _)| request.clone()).collect()
    }

    /// How many requests for a path with this in it got this status.
    pub fn count(&self, part: &str, status: u16) -> usize {
        let log = self.log.lock().unwrap();
        log.iter().filter(|(request, answer)| request.path.contains(part) && *answer == Some(status)).count()
    }

    #[track_caller]
    pub fn assert_asked_without_credentials(&self) {
        let requests = self.requests();
        assert!(
            !requests.is_empty() && requests.iter().all(|it| it.header("authorization").is_empty()),
            "{requests:?}"
        );
    }
}

fn serve(stream: impl Read + Write, answer: &dyn Fn(&Request) -> Reply, log: &Log) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some([method, path]) =
        head.first().and_then(|line| line.split(' ').collect::<Vec<_>>().first_chunk::<2>().copied())
    else {
        return Ok(());
    };
    let headers = head.iter().filter_map(|line| line.split_once(": "));
    let headers = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut request = Request { method: method.to_owned(), path: path.to_owned(), headers, body: Vec::new() };
    request.body.resize(request.header("content-length").parse().unwrap_or(0), 0);
    stream.read_exact(&mut request.body)?;

    let index = {
        let mut log = log.lock().unwrap();
        log.push((request.clone(), None));
        log.len() - 1
    };
    let Reply { status, mut headers, body } = answer(&request);
    log.lock().unwrap()[index].1 = Some(status);
    if !headers.contains("Content-Length") {
        headers += &format!("Content-Length: {}\r\n", body.len());
    }
    let head = format!("HTTP/1.1 {status} Test\r\nConnection: close\r\n{headers}\r\n");
    stream.get_mut().write_all(&[head.into_bytes(), body].concat())?;
    stream.get_mut().flush()
}
