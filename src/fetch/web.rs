//! Requests to web servers. Redirects are followed here, so that each one passes the guard and none takes
//! credentials to another server.

use std::io::{self, Read, Seek, Write};
use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use http::{Method, Request, Response, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};
use ureq::config::Config;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Body, Proxy};

use super::address::Address;
use super::credentials::{self, Credentials};
use super::lookups::Lookup;
use super::{Fetcher, TIME_LIMIT};
use crate::sandbox::Size;
use crate::sandbox::temp::TempFile;
use crate::yaml::{Diagnostic, Result};

const MAX_REDIRECTS: usize = 10;
const CONNECT_LIMIT: Duration = Duration::from_secs(15);
/// As many as the client has room for.
const MAX_ADDRESSES: usize = 16;

/// The requests of one look-up or download, which share one time limit.
pub struct Web<'a> {
    fetcher: &'a Fetcher,
    tls: TlsConfig,
    deadline: Instant,
}

pub struct Reply {
    /// Where the last redirect led.
    pub address: Address,
    response: Response<Body>,
}

/// A body in a nameless temporary file.
pub struct Download {
    pub file: TempFile,
    /// `sha256:` and 64 digits.
    pub digest: String,
}

impl<'a> Web<'a> {
    pub fn new(fetcher: &'a Fetcher, credentials: &Credentials) -> Result<Self> {
        static SYSTEM: LazyLock<Vec<Certificate<'static>>> = LazyLock::new(|| {
            rustls_native_certs::load_native_certs()
                .certs
                .iter()
                .map(|der| Certificate::from_der(der).to_owned())
                .collect()
        });
        let mut roots = SYSTEM.clone();
        if let Some(pem) = credentials.certificate_authority() {
            roots.extend(ureq::tls::parse_pem(pem.as_bytes()).filter_map(|item| match item {
                Ok(PemItem::Certificate(certificate)) => Some(certificate),
                _ => None,
            }));
            if roots.len() == SYSTEM.len() {
                return Err(Diagnostic::error("the Secret's ca.crt holds no certificate in PEM"));
            }
        }
        let tls = TlsConfig::builder().root_certs(RootCerts::Specific(roots.into())).build();
        Ok(Self { fetcher, tls, deadline: Instant::now() + TIME_LIMIT })
    }

    /// A GET. With what was found the last time, the answer may be that nothing has changed.
    pub fn get(&self, address: &Address, credentials: &Credentials, last: Option<&Lookup>) -> Result<Reply> {
        let condition = last.and_then(|last| last.condition.as_ref()).map(|(name, value)| (*name, &**value));
        self.send(Method::GET, address, credentials.authorization().as_deref(), condition)
    }

    /// The reply that is not a redirect, whatever its status.
    pub fn send(
        &self,
        method: Method,
        first: &Address,
        mut authorization: Option<&str>,
        header: Option<(&str, &str)>,
    ) -> Result<Reply> {
        let mut address = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            authorization.take_if(|_| !address.is_same_server(first));
            let headers = header.into_iter().chain(authorization.map(|value| ("authorization", value)));
            let reply = Reply { response: self.request(&method, &address, headers)?, address };
            let Some(location) = reply.header("location").filter(|_| reply.status().is_redirection()) else {
                return Ok(reply);
            };
            address = reply.address.join(location).map_err(|error| error.context("the server redirects"))?;
            if reply.address.scheme == "https" && address.scheme == "http" {
                return Err(Diagnostic::error(format!("the server redirects from https to {address}")));
            }
        }
        Err(Diagnostic::error(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }

    fn request<'h>(
        &self,
        method: &Method,
        address: &Address,
        headers: impl Iterator<Item = (&'h str, &'h str)>,
    ) -> Result<Response<Body>> {
        let admitted = self.fetcher.admit(address)?;
        let request = Request::builder().method(method).uri(address.to_url());
        let request = headers.fold(request, |request, (name, value)| request.header(name, value)).body(());
        let request = request.map_err(|error| Diagnostic::error(format!("cannot ask {address}: {error}")))?;

        // A name that the guard could not resolve must not get a second chance here.
        let needs_proxy = admitted.is_empty() && !self.fetcher.is_personal();
        let proxy = Proxy::try_from_env().filter(|proxy| !proxy.is_no_proxy(request.uri()));
        let is_direct = proxy.is_none() && (needs_proxy || !admitted.is_empty());
        let config = Config::builder()
            .proxy(proxy)
            .max_redirects(0)
            .http_status_as_error(false)
            .tls_config(self.tls.clone())
            .user_agent(concat!("trel/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(CONNECT_LIMIT))
            .timeout_global(Some(self.deadline.saturating_duration_since(Instant::now())))
            .build();
        let agent = match is_direct {
            true => Agent::with_parts(config, DefaultConnector::new(), Admitted(admitted, address.port())),
            false => config.new_agent(),
        };
        agent.run(request).map_err(|error| explain(error).context(format_args!("no answer from {}", address.host)))
    }
}

/// A file that a kustomization names by its address, which holds the login if there is one.
pub fn file(fetcher: &Fetcher, url: &str, limit: Size) -> Result<Vec<u8>> {
    let mut address = Address::web(url)?;
    let authorization = address.user.take().map(|login| {
        let (user, password) = login.split_once(':').unwrap_or((&login, ""));
        let [user, password] = [user, password].map(|part| percent_decode_str(part).decode_utf8_lossy());
        credentials::basic(&user, &password)
    });
    let web = Web::new(fetcher, &Credentials::default())?;
    let reply = web.send(Method::GET, &address, authorization.as_deref(), None)?;
    // The usual help for a refusal is about a source's Secret, and there is none here.
    if reply.status() != StatusCode::OK {
        return Err(Diagnostic::error(format!("{} answered {}", reply.address, reply.status())));
    }
    reply.bytes(limit)
}

fn explain(error: ureq::Error) -> Diagnostic {
    Diagnostic::error(match error {
        ureq::Error::Timeout(ureq::Timeout::Connect) => format!("cannot connect in {}s", CONNECT_LIMIT.as_secs()),
        ureq::Error::Timeout(_) => format!("it exceeded the time limit of {}", humantime::format_duration(TIME_LIMIT)),
        ureq::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    })
}

/// Resolves any name to the addresses that the guard let through.
#[derive(Debug)]
struct Admitted(Vec<IpAddr>, u16);

impl Resolver for Admitted {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut found = self.empty();
        self.0.iter().take(MAX_ADDRESSES).for_each(|address| found.push(SocketAddr::new(*address, self.1)));
        if found.is_empty() { Err(ureq::Error::HostNotFound) } else { Ok(found) }
    }
}

impl Reply {
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    /// What was found the last time, if the server says that it still holds.
    pub fn unchanged(&self, last: Option<&Lookup>) -> Option<Lookup> {
        last.filter(|_| self.status() == StatusCode::NOT_MODIFIED).cloned()
    }

    pub fn condition(&self) -> Option<(&'static str, String)> {
        // A file can change again within the second in which it was sent.
        let time = self.header("last-modified").filter(|time| self.header("date").is_some_and(|now| now != *time));
        let tag = self.header("etag").map(|tag| ("if-none-match", tag));
        tag.or(time.map(|time| ("if-modified-since", time))).map(|(name, value)| (name, value.to_owned()))
    }

    /// The body of a refusal is never shown: it may be that of a service that the tenant cannot reach.
    pub fn successful(self) -> Result<Self> {
        let error = Diagnostic::error(format!("{} answered {}", self.address.host, self.status()));
        match self.status().as_u16() {
            200 => Ok(self),
            401 | 403 => Err(error.help("check the credentials in the Secret that `secretName` names")),
            _ => Err(error),
        }
    }

    pub fn bytes(self, limit: Size) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        copy(self.body(limit)?, &mut bytes, limit).map(|_| bytes)
    }

    pub fn download(self, limit: Size) -> Result<Download> {
        Download::of(self.body(limit)?, limit)
    }

    fn body(self, limit: Size) -> Result<impl Read> {
        let body = self.successful()?.response.into_body();
        if body.content_length() > Some(limit.0) { Err(too_large(limit)) } else { Ok(body.into_reader()) }
    }
}

/// Returns the body's digest.
fn copy(mut body: impl Read, to: &mut impl Write, limit: Size) -> Result<String> {
    let mut buffer = vec![0; 64 << 10];
    let mut hash = Sha256::new();
    let mut size = 0;
    loop {
        let count = body.read(&mut buffer).map_err(|error| explain(error.into()).context("the download failed"))?;
        size += count as u64;
        match count {
            0 => return Ok(format!("sha256:{}", hex::encode(hash.finalize()))),
            _ if size > limit.0 => return Err(too_large(limit)),
            _ => hash.update(&buffer[..count]),
        }
        to.write_all(&buffer[..count]).map_err(cannot_store)?;
    }
}

fn too_large(limit: Size) -> Diagnostic {
    Diagnostic::error(format!("the download is past the limit of {limit}"))
}

impl Download {
    pub fn of(body: impl Read, limit: Size) -> Result<Self> {
        let mut file = TempFile::new().map_err(cannot_store)?;
        let digest = copy(body, &mut file, limit)?;
        file.rewind().map_err(cannot_store)?;
        Ok(Self { file, digest })
    }

    pub fn verified(self, digest: &str) -> Result<TempFile> {
        if self.digest != digest {
            return Err(Diagnostic::error(format!("the download has the digest {}, not {digest}", self.digest)));
        }
        Ok(self.file)
    }
}

fn cannot_store(error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot store the download: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_of_unknown_length_is_cut_off_at_the_limit() {
        let response = Response::new(Body::builder().reader(io::repeat(0)));
        let reply = Reply { address: Address::web("https://example.com").unwrap(), response };
        assert_eq!(reply.bytes(Size(1 << 20)).unwrap_err().message(), "the download is past the limit of 1 MiB");
    }

    #[test]
    fn a_file_is_followed_through_redirects_with_the_login_in_its_address() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let lines = io::BufRead::lines(io::BufReader::new(&connection)).map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let is_known = head.iter().any(|line| line.ends_with(&credentials::basic("me", "p@ss")));
                let reply = match head[0].split(' ').nth(1) {
                    _ if !is_known => "401 Unauthorized\r\n\r\n",
                    Some("/old") => "302 Found\r\nlocation: /new\r\n\r\n",
                    Some("/ftp") => "302 Found\r\nlocation: ftp://127.0.0.1/\r\n\r\n",
                    _ => "200 OK\r\n\r\ntext",
                };
                connection.write_all(format!("HTTP/1.0 {reply}").as_bytes()).unwrap();
            }
        });
        let get =
            |login, path, limit| file(&Fetcher::personal(), &format!("http://{login}@{server}/{path}"), Size(limit));
        let failure = |login, path, limit| get(login, path, limit).unwrap_err().to_string();
        assert_eq!(get("me:p%40ss", "old", 4).unwrap(), b"text");
        assert!(failure("me:p%40ss", "old", 3).contains("past the limit"));
        assert!(failure("me:p%40ss", "ftp", 4).contains("not allowed"));
        assert_eq!(failure("me:wrong", "old", 4), format!("http://{server}/old answered 401 Unauthorized"));
    }

    #[test]
    fn a_server_that_never_answers_is_left_at_the_time_limit() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let fetcher = Fetcher::personal();
        let address = format!("http://{}", silent.local_addr().unwrap());
        let nobody = Credentials::default();
        let mut web = Web::new(&fetcher, &nobody).unwrap();
        web.deadline = Instant::now() + Duration::from_millis(100);
        let error = web.get(&Address::web(&address).unwrap(), &nobody, None).map(drop).unwrap_err();
        assert!(error.message().contains("exceeded the time limit"), "{error}");
    }
}
