//! Artifacts and charts in an OCI registry.

mod signatures;

use std::collections::BTreeMap;
use std::io::BufReader;
use std::sync::LazyLock;

use http::{Method, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde::Deserialize;
use serde::de::DeserializeSeed;

pub use self::signatures::{Annotations, SIGN_PREDICATE, Signature};
use super::address::Address;
use super::archive::Builder;
use super::credentials::{Credentials, Login, registry_name};
use super::lookups::Pin;
use super::snapshot::Snapshot;
use super::stream::{Field, each};
use super::versions::{Highest, tag_version};
use super::web::{Reply, Web};
use super::{Fetcher, MAX_LISTING_SIZE, MAX_SOURCE_SIZE, personal};
use crate::range::chart_version;
use crate::sandbox::Size;
use crate::sandbox::temp::TempFile;
use crate::yaml::{Diagnostic, Result};

/// The size up to which registries must accept a manifest.
const LARGEST_MANIFEST: Size = Size::mebibytes(4);
const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
const CHART_CONFIG: &str = "application/vnd.cncf.helm.config.v1+json";
const TITLE: &str = "org.opencontainers.image.title";
const FORM_VALUE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_');
const MAX_NESTED_INDEXES: usize = 4;
const CHART: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
const CHART_SIGNATURE: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";

#[derive(Clone, Debug)]
pub enum Selector {
    Tag(String),
    Semver(String),
    /// The tag that is spelt so, or else the highest in that range.
    ChartVersion(String),
    Digest(String),
}

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    layers: Vec<Layer>,
    config: Option<Layer>,
    /// Of an index.
    #[serde(default)]
    manifests: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    digest: String,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
}

impl Manifest {
    /// As flux and crane do, on any machine. BuildKit lists its attestations for the platform `unknown`.
    fn member(&self) -> Option<&Member> {
        let is_for =
            |member: &Member, wanted| member.platform.as_ref().is_some_and(|it| (&*it.os, &*it.architecture) == wanted);
        let members: Vec<_> = self.manifests.iter().filter(|member| !is_for(member, ("unknown", "unknown"))).collect();
        match members[..] {
            [only] => Some(only),
            _ => members.into_iter().find(|member| is_for(member, ("linux", "amd64"))),
        }
    }

    /// helm before 3.7 gave a chart's layer a type that says nothing.
    fn is_chart(&self, layer: &Layer) -> bool {
        let is_helms = self.config.as_ref().is_some_and(|config| config.media_type == CHART_CONFIG);
        layer.media_type == CHART || (is_helms && layer.media_type == "application/tar+gzip")
    }

    /// oras calls a single file a tar archive too, and names it. Beside others, a tarball is a file like them.
    fn file_name<'a>(&self, layer: &'a Layer) -> Option<&'a String> {
        let is_packed =
            layer.media_type.ends_with("gzip") || layer.annotations.contains_key("io.deis.oras.content.unpack");
        let is_tarball = |name: &String| [".tar", ".tar.gz", ".tgz"].iter().any(|ending| name.ends_with(ending));
        layer.annotations.get(TITLE).filter(|name| !(is_packed || (self.layers.len() == 1 && is_tarball(name))))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

pub struct Repository<'a> {
    web: Web<'a>,
    /// Of `/v2/<name>/`.
    root: Address,
    login: Option<Login>,
    /// What the registry has asked for: the login, or a token for it.
    authorization: Option<String>,
}

impl<'a> Repository<'a> {
    pub fn new(fetcher: &'a Fetcher, url: &str, is_plain: bool, credentials: &Credentials) -> Result<Self> {
        let address = Address::parse(url, &["oci"])?;
        let name = address.path.trim_matches('/');
        let is_part = |part: &str| part.starts_with(char::is_alphanumeric) && is_word(part);
        if !name.split('/').all(is_part) {
            return Err(Diagnostic::error(format!("`{name}` is not the name of a repository"))
                .help("a tag or a digest goes in a field of its own"));
        }
        let scheme = if is_plain { "http" } else { "https" };
        let registry = address.authority();
        let root = match &*registry_name(&registry) {
            "docker.io" if name.contains('/') => format!("https://registry-1.docker.io/v2/{name}/"),
            "docker.io" => format!("https://registry-1.docker.io/v2/library/{name}/"),
            _ => format!("{scheme}://{registry}/v2/{name}/"),
        };
        let login = match credentials.registry_login(&address) {
            None if fetcher.is_personal() => personal::registry_login(&address),
            login => login,
        };
        Ok(Self { web: Web::new(fetcher, credentials)?, root: Address::web(&root)?, login, authorization: None })
    }

    pub fn look_up(&mut self, selector: &Selector) -> Result<Pin> {
        let tag = match selector {
            Selector::Digest(digest) => return Ok(Pin::new(None, digest)),
            Selector::Tag(tag) => tag.clone(),
            Selector::Semver(range) => self.highest_tag(range)?,
            Selector::ChartVersion(range) => self.chart_tag(range)?,
        };
        if !is_word(&tag) {
            return Err(Diagnostic::error(format!("the tag `{tag}` is not valid")));
        }
        let address = self.root.join(&format!("manifests/{tag}"))?;
        let reply = self.send(Method::HEAD, &address)?;
        if reply.status() == StatusCode::NOT_FOUND {
            return Err(Diagnostic::error(format!("the tag `{tag}` does not exist")));
        }
        let digest = match reply.successful()?.header("docker-content-digest").filter(|digest| is_digest(digest)) {
            Some(digest) => digest.to_owned(),
            None => self.send(Method::GET, &address)?.download(LARGEST_MANIFEST)?.digest,
        };
        Ok(Pin::new(Some(&tag), &digest))
    }

    /// Fails unless `expected` is the digest of this manifest or of the chart in it. An index can give either.
    pub fn verify(&mut self, digest: &str, expected: &str) -> Result<()> {
        let is_it = |layer: &Layer| layer.media_type == CHART && layer.digest == expected;
        if digest == expected || self.manifest(digest)?.layers.iter().any(is_it) {
            return Ok(());
        }
        Err(Diagnostic::error(format!("neither the manifest {digest} nor its chart has the digest {expected}")))
    }

    fn manifest(&mut self, digest: &str) -> Result<Manifest> {
        let manifest = BufReader::new(self.download("manifests", digest, LARGEST_MANIFEST)?);
        serde_json::from_reader(manifest).map_err(|_| unreadable("manifest"))
    }

    /// With a media type, it takes only the first layer that has it.
    pub fn fetch(&mut self, digest: &str, media_type: Option<&str>) -> Result<Snapshot> {
        let mut manifest = self.manifest(digest)?;
        for _ in 0..MAX_NESTED_INDEXES {
            let Some(member) = manifest.member() else { break };
            manifest = self.manifest(&member.digest)?;
        }
        if !manifest.manifests.is_empty() {
            let error = Diagnostic::error("the index has several manifests, and none for linux/amd64");
            return Err(error.help("name one of them by its digest"));
        }
        if manifest.layers.is_empty() {
            return Err(Diagnostic::error("the manifest has no layers"));
        }
        if let Some(wanted) = media_type {
            let Some(index) = manifest.layers.iter().position(|layer| layer.media_type == wanted) else {
                let error = Diagnostic::error(format!("the manifest has no layer of the type `{wanted}`"));
                return Err(error.suggest(wanted, manifest.layers.iter().map(|layer| &layer.media_type)));
            };
            manifest.layers = vec![manifest.layers.swap_remove(index)];
        }
        let mut files = Builder::new()?;
        for layer in manifest.layers.iter().filter(|layer| layer.media_type != CHART_SIGNATURE) {
            let content = self.download("blobs", &layer.digest, MAX_SOURCE_SIZE)?;
            files.drops_top_folder = manifest.is_chart(layer);
            match manifest.file_name(layer) {
                Some(name) => files.add_file(name, content),
                None if layer.media_type.ends_with("zstd") => {
                    Err(Diagnostic::error("zstd is not supported").help("push the image with gzip as its compression"))
                }
                None if files.drops_top_folder => files.add_archive(content),
                None => files.add_layer(content),
            }
            .map_err(|error| error.context(format_args!("the layer {}", layer.digest)))?;
        }
        files.finish()
    }

    fn download(&mut self, collection: &str, digest: &str, limit: Size) -> Result<TempFile> {
        if !is_digest(digest) {
            return Err(Diagnostic::error(format!("`{digest}` is not a SHA-256 digest")));
        }
        let address = self.root.join(&format!("{collection}/{digest}"))?;
        self.send(Method::GET, &address)?.download(limit)?.verified(digest)
    }

    fn highest_tag(&mut self, range: &str) -> Result<String> {
        let mut highest = Highest::new(range, tag_version);
        self.list_tags(|tag| highest.offer(tag, ()))?;
        highest.finish().map(|(tag, ())| tag)
    }

    /// helm passes over tags with a `v`, which can be those of the application's images. Here they are the last resort.
    fn chart_tag(&mut self, range: &str) -> Result<String> {
        let exact = chart_version(range).map(|_| range.replace('+', "_"));
        let mut has_exact = false;
        let (mut bare, mut any) = (Highest::new(range, tag_version), Highest::new(range, tag_version));
        self.list_tags(|tag| {
            has_exact |= exact.as_deref() == Some(tag);
            any.offer(tag, ());
            if !tag.starts_with('v') {
                bare.offer(tag, ());
            }
        })?;
        match exact {
            Some(tag) if has_exact => Ok(tag),
            _ => bare.finish().or_else(|_| any.finish()).map(|(tag, ())| tag),
        }
    }

    fn list_tags(&mut self, mut visit: impl FnMut(&str)) -> Result<()> {
        let mut size = 0;
        let mut next = Some(self.root.join("tags/list")?);
        while let Some(address) = next {
            let reply = self.send(Method::GET, &address)?;
            next = next_page(&reply)?;
            let page = reply.download(MAX_LISTING_SIZE)?.file;
            size += page.as_file().metadata().map_err(|_| unreadable("list of tags"))?.len();
            if size > MAX_LISTING_SIZE.0 {
                return Err(Diagnostic::error(format!("the list of tags is past the limit of {MAX_LISTING_SIZE}")));
            }
            let tags = Field("tags", each(|tag: String| visit(&tag)));
            let read = tags.deserialize(&mut serde_json::Deserializer::from_reader(BufReader::new(page)));
            read.map(drop).map_err(|_| unreadable("list of tags"))?;
        }
        Ok(())
    }

    fn send(&mut self, method: Method, address: &Address) -> Result<Reply> {
        let send = |this: &Self| {
            let authorization = this.authorization.as_deref().filter(|_| address.is_same_server(&this.root));
            this.web.send(method.clone(), address, authorization, Some(("accept", MANIFEST_TYPES)))
        };
        let reply = send(self)?;
        // A server that a redirect led to has no say in where the login goes.
        let is_challenge = reply.status() == StatusCode::UNAUTHORIZED && reply.address.is_same_server(&self.root);
        let Some(challenge) = reply.header("www-authenticate").filter(|_| is_challenge) else { return Ok(reply) };
        self.authorization = Some(match &self.login {
            Some(Login::Token(token)) => format!("Bearer {token}"),
            _ if challenge.to_ascii_lowercase().starts_with("bearer") => self.token(challenge)?,
            Some(Login::Header(header)) => header.clone(),
            _ => return Ok(reply),
        });
        send(self)
    }

    /// Trades the login, or none, for a token at the service that the registry names.
    fn token(&self, challenge: &str) -> Result<String> {
        static PARAMETER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"(\w+)="([^"]*)""#).ok());
        let found = PARAMETER.iter().flat_map(|pattern| pattern.captures_iter(challenge));
        let parameters: BTreeMap<_, _> =
            found.map(|found| found.extract()).map(|(_, [name, value])| (name, value)).collect();
        let mut service = self.root.join(parameters.get("realm").ok_or_else(|| unreadable("challenge"))?)?;
        if service.scheme != "https" && self.root.scheme == "https" {
            return Err(Diagnostic::error(format!("the registry wants a login at {service}, without TLS")));
        }
        let field = |name: &str, value: &str| format!("{name}={}", utf8_percent_encode(value, FORM_VALUE));
        let asked = parameters.iter().filter(|(name, _)| matches!(**name, "service" | "scope"));
        let mut fields: Vec<_> = asked.map(|(name, value)| field(name, value)).collect();
        let reply = if let Some(Login::RefreshToken(token)) = &self.login {
            fields.extend([
                field("grant_type", "refresh_token"),
                field("refresh_token", token),
                field("client_id", "trel"),
            ]);
            self.web.post(&service, &[("content-type", "application/x-www-form-urlencoded")], fields.join("&"))?
        } else {
            for field in fields {
                service.path += &format!("{}{field}", if service.path.contains('?') { '&' } else { '?' });
            }
            let header = if let Some(Login::Header(header)) = &self.login { Some(&**header) } else { None };
            self.web.send(Method::GET, &service, header, None)?
        };
        let reply = reply.bytes(LARGEST_MANIFEST)?;
        let reply: serde_json::Value = serde_json::from_slice(&reply).unwrap_or_default();
        let token = reply["token"].as_str().or(reply["access_token"].as_str());
        token.map(|token| format!("Bearer {token}")).ok_or_else(|| unreadable("token"))
    }
}

/// Splits `oci://host/name:tag@digest` into the repository and what it names there, which is `version` by default.
pub fn split_reference(address: &Address, version: &str) -> (Address, Selector) {
    let (tagged, digest) = address.path.split_once('@').map_or((&*address.path, None), |(rest, it)| (rest, Some(it)));
    let (path, tag) = tagged.split_once(':').unwrap_or((tagged, version));
    let mut repository = address.clone();
    repository.path = path.to_owned();
    (repository, digest.map_or_else(|| Selector::Tag(tag.replace('+', "_")), |it| Selector::Digest(it.to_owned())))
}

fn next_page(reply: &Reply) -> Result<Option<Address>> {
    let link = reply.header("link").and_then(|links| links.split(',').find(|link| link.contains("next")));
    let link = link.and_then(|link| link.split(['<', '>']).nth(1));
    link.map(|link| reply.address.join(link)).transpose()
}

fn unreadable(what: &str) -> Diagnostic {
    Diagnostic::error(format!("the registry's {what} is not valid"))
}

fn is_word(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('.')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

pub fn is_digest(text: &str) -> bool {
    let is_hex = |digits: &str| digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    text.strip_prefix("sha256:").is_some_and(|digits| digits.len() == 64 && is_hex(digits))
}
