//! Requests to web servers. Redirects are followed here, so that each one passes the guard and none takes
//! credentials to another server.

use std::error::Error;
use std::io::{self, Read, Seek, Write};
use std::iter::successors;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use reqwest::blocking::{Client, Response};
use reqwest::redirect::Policy;
use reqwest::{Proxy, Url};
use sha2::{Digest, Sha256};

use super::address::Address;
use super::credentials::{self, Credentials};
use super::lookups::Lookup;
use super::{Fetcher, TIME_LIMIT, proxy, tls};
use crate::sandbox::Size;
use crate::sandbox::temp::TempFile;
use crate::yaml::{Diagnostic, Result};

const MAX_REDIRECTS: usize = 10;
const CONNECT_LIMIT: Duration = Duration::from_secs(15);

/// The requests of one look-up or download, which share one time limit.
pub struct Web<'a> {
    fetcher: &'a Fetcher,
    credentials: Credentials,
    limit: Duration,
    deadline: Instant,
}

pub struct Reply {
    /// Where the last redirect led.
    pub address: Address,
    response: Response,
}

/// A body in a nameless temporary file.
pub struct Download {
    pub file: TempFile,
    /// `sha256:` and 64 digits.
    pub digest: String,
}

impl<'a> Web<'a> {
    pub fn new(fetcher: &'a Fetcher, credentials: &Credentials) -> Result<Self> {
        Self::within(TIME_LIMIT, fetcher, credentials)
    }

    pub fn within(limit: Duration, fetcher: &'a Fetcher, credentials: &Credentials) -> Result<Self> {
        tls::config(credentials)?;
        Ok(Self { fetcher, credentials: credentials.clone(), limit, deadline: Instant::now() + limit })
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
            let credentials =
                if address.is_same_server(first) { &self.credentials } else { &self.credentials.for_others() };
            let reply = self.request(&method, address, credentials, headers, None)?;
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

    /// It follows no redirect, since the body can hold a secret.
    pub fn post(&self, address: &Address, headers: &[(&str, &str)], body: String) -> Result<Reply> {
        self.request(&Method::POST, address.clone(), &self.credentials, headers.iter().copied(), Some(body))
    }

    fn request<'h>(
        &self,
        method: &Method,
        address: Address,
        credentials: &Credentials,
        headers: impl Iterator<Item = (&'h str, &'h str)>,
        body: Option<String>,
    ) -> Result<Reply> {
        let url = Url::parse(&address.to_url());
        let url = url.map_err(|error| Diagnostic::error(format!("cannot ask {address}: {error}")))?;
        let mut request = self.client(&address, &url, credentials)?.request(method.clone(), url);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        if let Some(body) = body {
            request = request.body(body);
        }
        match request.timeout(self.deadline.saturating_duration_since(Instant::now())).send() {
            Ok(response) => Ok(Reply { address, response }),
            Err(error) => Err(explain(&error, self.limit).context(format_args!("no answer from {}", address.host))),
        }
    }

    /// One that connects only to the addresses that the guard has let through, or to the proxy.
    fn client(&self, address: &Address, url: &Url, credentials: &Credentials) -> Result<Client> {
        let admitted = self.fetcher.admit(address)?;
        // A URL takes more spellings for an IP address than the system's resolver does.
        let literal = url.host_str().and_then(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().ok());
        if !self.fetcher.is_personal() && literal.is_some_and(|literal| !admitted.contains(&literal)) {
            return Err(Diagnostic::error(format!("the host {} is not allowed", address.host)));
        }
        let mut client = Client::builder()
            .no_proxy()
            .redirect(Policy::none())
            .tls_backend_preconfigured(tls::config(credentials)?)
            .user_agent(concat!("trel/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_LIMIT)
            .timeout(TIME_LIMIT);
        if let Some(proxy) = proxy::of(address) {
            let proxy = Proxy::all(proxy).map_err(|_| Diagnostic::error("the proxy's address is not valid"))?;
            client = client.proxy(proxy);
        } else if !self.fetcher.is_personal() {
            let admitted: Vec<_> = admitted.iter().map(|ip| SocketAddr::new(*ip, address.port())).collect();
            client = client.resolve_to_addrs(url.host_str().unwrap_or_default(), &admitted);
        }
        client.build().map_err(|error| explain(&error, self.limit))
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

/// Only the cause is told, since the client's own words name the address with its query.
fn explain(error: &(dyn Error + 'static), limit: Duration) -> Diagnostic {
    let own = error.downcast_ref::<reqwest::Error>();
    let cause = successors(Some(error), |error| (*error).source()).last().filter(|it| !it.is::<reqwest::Error>());
    let cause = cause.map_or_else(|| "the request failed".to_owned(), ToString::to_string);
    match own.filter(|error| error.is_timeout()) {
        Some(error) if error.is_connect() => {
            Diagnostic::error(format!("cannot connect in {}s", CONNECT_LIMIT.as_secs()))
        }
        Some(_) => Diagnostic::error(format!("it exceeded the time limit of {}", humantime::format_duration(limit))),
        None if cause.contains("invalid peer certificate") => {
            Diagnostic::error(cause).help("to trust the server, put its authority into the Secret as `ca.crt`")
        }
        None => Diagnostic::error(cause),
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
            200 | 201 => Ok(self),
            401 | 403 => Err(error.help("check the credentials in the Secret that `secretName` names")),
            _ => Err(error),
        }
    }

    pub fn bytes(self, limit: Size) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        copy(self.body(limit)?, &mut bytes, limit).map(|_| bytes)
    }

    /// The start of the body, whatever the status. It must not be shown.
    pub fn start_of_body(self, limit: Size) -> Vec<u8> {
        let mut bytes = Vec::new();
        let _ = self.response.take(limit.0).read_to_end(&mut bytes);
        bytes
    }

    pub fn download(self, limit: Size) -> Result<Download> {
        Download::of(self.body(limit)?, limit)
    }

    fn body(self, limit: Size) -> Result<impl Read> {
        let body = self.successful()?.response;
        if body.content_length() > Some(limit.0) { Err(too_large(limit)) } else { Ok(body) }
    }
}

/// Returns the body's digest.
fn copy(mut body: impl Read, to: &mut impl Write, limit: Size) -> Result<String> {
    let mut buffer = vec![0; 64 << 10];
    let mut hash = Sha256::new();
    let mut size = 0;
    loop {
        let count = body.read(&mut buffer).map_err(|error| {
            let cause = error.get_ref().map_or_else(|| explain(&error, TIME_LIMIT), |inner| explain(inner, TIME_LIMIT));
            cause.context("the download failed")
        })?;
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
        let error = copy(io::repeat(0), &mut io::sink(), Size(1 << 20)).unwrap_err();
        assert_eq!(error.message(), "the download is past the limit of 1 MiB");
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
