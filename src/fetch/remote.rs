//! A source on a server, and its two steps: find the version that it means now, and fetch exactly that version.

use std::io::Read;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;

use super::address::Address;
use super::archive::{Builder, Format};
use super::credentials::Credentials;
use super::git::{Git, Reference, SCHEMES};
use super::lookups::{Lookup, Pin};
use super::oci::{Repository, Selector, split_reference};
use super::snapshot::Snapshot;
use super::web::{Download, Web};
use super::{Fetcher, MAX_SOURCE_SIZE, chart, versions};
use crate::api::{ChartSource, GitSource, HttpSource, OciSource, Source};
use crate::files;
use crate::sandbox::Size;
use crate::sandbox::temp::TempFile;
use crate::yaml::{Diagnostic, Result};

/// The largest download that a pin can carry.
const LARGEST_CONTENT: Size = Size::mebibytes(4);

#[derive(Clone)]
pub struct Remote {
    pub url: String,
    pub kind: Kind,
    pub credentials: Credentials,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Git {
        reference: Reference,
        has_submodules: bool,
    },
    Oci {
        selector: Selector,
        is_plain: bool,
        /// The media type of the one layer to take.
        layer: Option<String>,
    },
    Http {
        digest: Option<String>,
    },
    Chart {
        name: String,
        range: String,
        /// For a registry that the index leads to.
        is_plain: bool,
    },
    /// Its pin comes from the cluster.
    Flux {
        is_chart: bool,
    },
}

impl Remote {
    /// `None` for a source that is in the cluster.
    pub fn of(source: &Source, credentials: Credentials) -> Option<Self> {
        let Source { git, oci, http, chart, flux, .. } = source.clone();
        let (url, kind) = if let Some(GitSource { url, branch, tag, semver, commit, reference, submodules, .. }) =
            git.map(|it| *it)
        {
            let fixed = commit.map(Reference::Commit).or(tag.map(Reference::Tag));
            let fixed = fixed.or(reference.as_deref().map(Reference::named));
            let reference = fixed.or(semver.map(Reference::Semver)).or(branch.map(Reference::Branch));
            (url, Kind::Git { reference: reference.unwrap_or(Reference::DefaultBranch), has_submodules: submodules })
        } else if let Some(OciSource { url, tag, semver, digest, plain_http, layer_media_type, .. }) = oci.map(|it| *it)
        {
            let selector = digest.map(Selector::Digest).or(semver.map(Selector::Semver));
            let selector = selector.unwrap_or(Selector::Tag(tag.unwrap_or_else(|| "latest".to_owned())));
            (url, Kind::Oci { selector, is_plain: plain_http, layer: layer_media_type })
        } else if let Some(HttpSource { url, sha256, .. }) = http.map(|it| *it) {
            (url, Kind::Http { digest: sha256.map(|digits| format!("sha256:{}", digits.to_ascii_lowercase())) })
        } else if let Some(ChartSource { repository, name, version, plain_http, .. }) = chart.map(|it| *it) {
            return Some(Self::of_chart(
                &repository,
                &name,
                version.as_deref().unwrap_or("*"),
                plain_http,
                credentials,
            ));
        } else {
            (String::new(), Kind::Flux { is_chart: flux?.kind == crate::api::FluxKind::HelmChart })
        };
        Some(Self { url, kind, credentials })
    }

    pub fn of_chart(repository: &str, name: &str, range: &str, is_plain: bool, credentials: Credentials) -> Self {
        if !repository.starts_with("oci://") {
            let kind = Kind::Chart { name: name.to_owned(), range: range.to_owned(), is_plain };
            return Self { url: repository.to_owned(), kind, credentials };
        }
        let selector = match versions::tag_version(range) {
            Some(_) => Selector::Tag(range.replace('+', "_")),
            None => Selector::ChartVersion(range.to_owned()),
        };
        let url = format!("{}/{name}", repository.trim_end_matches('/'));
        Self { url, kind: Kind::Oci { selector, is_plain, layer: None }, credentials }
    }

    fn is_plain(&self) -> bool {
        matches!(self.kind, Kind::Oci { is_plain: true, .. } | Kind::Chart { is_plain: true, .. })
    }

    fn is_on_server(&self, address: &Address, is_plain: bool) -> bool {
        let own = Address::parse(&self.url, SCHEMES).or_else(|_| Address::parse(&self.url, &["oci"]));
        own.is_ok_and(|own| own.on_the_web(self.is_plain()).is_same_server(&address.on_the_web(is_plain)))
    }

    /// Whether its spec says to talk to this registry without TLS.
    pub fn is_plain_registry(&self, registry: &Address) -> bool {
        self.is_plain() && self.is_on_server(registry, true)
    }

    /// Its login is for its own server. An index can list a chart on any, and so can a chart its dependencies.
    pub fn credentials_for(&self, address: &Address, is_plain: bool) -> Credentials {
        if self.is_on_server(address, is_plain) { self.credentials.clone() } else { self.credentials.for_others() }
    }

    /// It blocks for one cheap request, unless the spec names a digest or another release has just asked.
    pub fn look_up(&self, fetcher: &Fetcher) -> Result<Pin> {
        match fetcher.disk().zip(self.exact_version()) {
            Some((disk, version)) => disk.pin(&version, || self.ask_server(fetcher)),
            None => self.ask_server(fetcher),
        }
    }

    /// Names a chart or an artifact of one full version, which by custom is never published again.
    fn exact_version(&self) -> Option<String> {
        let (name, version) = match &self.kind {
            Kind::Chart { name, range, .. } => (name.as_str(), range),
            Kind::Oci { selector: Selector::Tag(tag), .. } => ("", tag),
            _ => return None,
        };
        versions::tag_version(version).map(|_| format!("{version} {name} {} {}", self.is_plain(), self.url))
    }

    fn ask_server(&self, fetcher: &Fetcher) -> Result<Pin> {
        let url = &self.url;
        let credentials = &self.credentials;
        let ask = |ask: &dyn Fn(Option<&Lookup>) -> Result<Lookup>| {
            fetcher.look_up(&format!("{:?} {url}", self.kind), credentials, ask).map_err(|error| about(url, error))
        };
        match &self.kind {
            Kind::Git { reference: reference @ Reference::Any(name), .. } => {
                let pin = Git { fetcher, url, credentials }.pin(reference)?;
                Ok(Pin { label: Some(name.clone()), ..pin })
            }
            Kind::Git { reference, .. } => Git { fetcher, url, credentials }.pin(reference),
            Kind::Http { digest: Some(digest) } | Kind::Oci { selector: Selector::Digest(digest), .. } => {
                Ok(Pin::new(None, digest))
            }
            Kind::Oci { selector, is_plain, .. } => {
                ask(&|_| Repository::new(fetcher, url, *is_plain, credentials)?.look_up(selector).map(Lookup::from))
            }
            Kind::Http { digest: None } => ask(&|last| {
                let address = Address::web(url)?;
                let reply = Web::new(fetcher, credentials)?.get(&address, credentials, last)?;
                reply.unchanged(last).map(Ok).unwrap_or_else(|| {
                    let condition = reply.condition();
                    let digest = self.keep(fetcher, &address, reply.download(MAX_SOURCE_SIZE)?)?;
                    Ok(Lookup { pin: Pin::new(None, &digest), condition })
                })
            }),
            Kind::Chart { name, range, .. } => ask(&|last| self.look_up_chart(fetcher, name, range, last)),
            Kind::Flux { .. } => Err(Diagnostic::error("a Flux artifact is found in the cluster")),
        }
    }

    fn look_up_chart(&self, fetcher: &Fetcher, name: &str, range: &str, last: Option<&Lookup>) -> Result<Lookup> {
        let index = chart::index_of(&Address::web(&self.url)?);
        let get = |last| Web::new(fetcher, &self.credentials)?.get(&index, &self.credentials, last);
        let download = || Snapshot::of_download(get(None)?.download(chart::LARGEST_INDEX)?.file);
        let (listed, condition) = match fetcher.index_of_run(&self.url, &self.credentials, download) {
            Some(shared) => (chart::find(shared?.reader(), &index, name, range)?, None),
            None => {
                let reply = get(last)?;
                if let Some(found) = reply.unchanged(last) {
                    return Ok(found);
                }
                let condition = reply.condition();
                (chart::find(reply.download(chart::LARGEST_INDEX)?.file, &index, name, range)?, condition)
            }
        };
        let chart::Listed { version, address, digest } = listed;
        if address.scheme == "oci" {
            let pin = self.look_up_in_registry(fetcher, &address, &version, digest.as_deref());
            return Ok(Lookup { pin: pin.map_err(|error| error.context(&address))?, condition });
        }
        let digest = match digest {
            Some(digest) => digest,
            None => self.keep(fetcher, &address, self.download(fetcher, &address, MAX_SOURCE_SIZE)?)?,
        };
        Ok(Lookup { pin: Pin { url: Some(address.to_url()), ..Pin::new(Some(&version), &digest) }, condition })
    }

    fn look_up_in_registry(
        &self,
        fetcher: &Fetcher,
        listed: &Address,
        version: &str,
        digest: Option<&str>,
    ) -> Result<Pin> {
        let (address, selector) = split_reference(listed, version);
        let url = address.to_url();
        let mut repository = self.registry(fetcher, &url)?;
        let manifest = repository.look_up(&selector)?.digest;
        if let Some(expected) = digest {
            repository.verify(&manifest, expected)?;
        }
        Ok(Pin { url: Some(url), ..Pin::new(Some(version), &manifest) })
    }

    /// The pinned files. It blocks while it fetches them, unless they are in the cache.
    pub fn fetch(&self, fetcher: &Fetcher, pin: &Pin) -> Result<Arc<Snapshot>> {
        self.fetch_pinned(fetcher, pin).inspect_err(|_| {
            // If the version was published again after all, the pin on disk would fail every later run too.
            if let Some((disk, version)) = fetcher.disk().zip(self.exact_version()) {
                disk.forget_pin(&version);
            }
        })
    }

    fn fetch_pinned(&self, fetcher: &Fetcher, pin: &Pin) -> Result<Arc<Snapshot>> {
        let url = pin.url.as_ref().unwrap_or(&self.url);
        let credentials = &self.credentials;
        match &self.kind {
            Kind::Git { has_submodules, .. } => {
                let git = Git { fetcher, url, credentials };
                return if *has_submodules {
                    git.snapshot_with_submodules(&pin.digest)
                } else {
                    git.snapshot(&pin.digest)
                };
            }
            Kind::Oci { .. } => self.fetch_from_registry(fetcher, url, pin),
            Kind::Chart { .. } if url.starts_with("oci://") => self.fetch_from_registry(fetcher, url, pin),
            Kind::Http { .. } | Kind::Chart { .. } | Kind::Flux { .. } => Address::web(url).and_then(|address| {
                fetcher.cached(&self.place(&address), &pin.digest, credentials, || {
                    let download = match &pin.content {
                        Some(content) => {
                            Download::of(&BASE64_STANDARD.decode(&**content).unwrap_or_default()[..], MAX_SOURCE_SIZE)
                        }
                        None => self.download(fetcher, &address, MAX_SOURCE_SIZE),
                    };
                    self.unpack(&address, download?.verified(&pin.digest)?)
                })
            }),
        }
        .map_err(|error| about(url, error))
    }

    fn fetch_from_registry(&self, fetcher: &Fetcher, url: &str, pin: &Pin) -> Result<Arc<Snapshot>> {
        let is_plain = self.is_plain();
        let credentials = self.credentials_for(&Address::parse(url, &["oci"])?, is_plain);
        let layer = if let Kind::Oci { layer, .. } = &self.kind { layer.as_deref() } else { None };
        let place = layer.map_or_else(|| format!("{is_plain} {url}"), |layer| format!("{is_plain} {layer:?} {url}"));
        fetcher.cached(&place, &pin.digest, &credentials, || {
            Repository::new(fetcher, url, is_plain, &credentials)?.fetch(&pin.digest, layer)
        })
    }

    /// The repository at this address, which is its own or one that its index led to.
    pub fn registry<'a>(&self, fetcher: &'a Fetcher, url: &str) -> Result<Repository<'a>> {
        let credentials = self.credentials_for(&Address::parse(url, &["oci"])?, self.is_plain());
        Repository::new(fetcher, url, self.is_plain(), &credentials)
    }

    /// A pin that outlasts what the server has now. A web server and Flux keep no old versions, so it carries theirs.
    pub fn lasting(&self, fetcher: &Fetcher, pin: Pin) -> Result<Pin> {
        if pin.content.is_some() || !matches!(self.kind, Kind::Http { digest: None } | Kind::Flux { .. }) {
            return Ok(pin);
        }
        let url = pin.url.as_ref().unwrap_or(&self.url);
        let mut bytes = Vec::new();
        let download = self.download(fetcher, &Address::web(url)?, LARGEST_CONTENT);
        let mut file =
            download.and_then(|download| download.verified(&pin.digest)).map_err(|error| about(url, error))?;
        file.read_to_end(&mut bytes)
            .map_err(|error| Diagnostic::error(format!("cannot read the download: {error}")))?;
        Ok(Pin { content: Some(BASE64_STANDARD.encode(bytes).into()), ..pin })
    }

    fn download(&self, fetcher: &Fetcher, address: &Address, limit: Size) -> Result<Download> {
        let fetcher = if matches!(self.kind, Kind::Flux { .. }) { &fetcher.for_flux() } else { fetcher };
        let credentials = &self.credentials_for(address, false);
        Web::new(fetcher, credentials)?.get(address, credentials, None)?.download(limit)
    }

    /// Caches what had to be downloaded to learn its digest, and returns that.
    fn keep(&self, fetcher: &Fetcher, address: &Address, Download { file, digest }: Download) -> Result<String> {
        fetcher.cached(&self.place(address), &digest, &self.credentials, || self.unpack(address, file))?;
        Ok(digest)
    }

    fn place(&self, address: &Address) -> String {
        format!("{:?} {}", std::mem::discriminant(&self.kind), address.to_url())
    }

    fn unpack(&self, address: &Address, file: TempFile) -> Result<Snapshot> {
        let mut files = Builder::new()?;
        files.drops_top_folder = matches!(self.kind, Kind::Chart { .. } | Kind::Flux { is_chart: true });
        if matches!(self.kind, Kind::Http { .. }) && Format::of(&file).is_none() {
            match &*percent_decode_str(files::name(address.path_without_query())).decode_utf8_lossy() {
                "" => files.add_file("index.yaml", file),
                name if name.contains('.') => files.add_file(name, file),
                name => files.add_file(&format!("{name}.yaml"), file),
            }?;
        } else {
            files.add_archive(file)?;
        }
        files.finish()
    }
}

fn about(url: &str, error: Diagnostic) -> Diagnostic {
    match Address::parse(url, &["https", "http", "oci"]) {
        Ok(address) => error.context(address),
        Err(_) => error,
    }
}
