//! Gets logins for cloud registries from the programs that the kubelet would ask, so that trel links no cloud's SDK.

mod config;

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use self::config::{Provider, matches};
use super::Fetcher;
use super::address::Address;
use super::credentials::Credentials;
use super::expiring::{Expiring, Password};
use crate::engine::Secrets;
use crate::sandbox::temp::Workspace;
use crate::sandbox::{Profile, Size, Tool};
use crate::yaml::{Diagnostic, Result};

/// The kubelet's own.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// A change to a ServiceAccount, or to its role in the cloud, counts after this long at the latest.
const LONGEST_LIFE: Duration = Duration::from_secs(900);
/// The same for a ServiceAccount that a provider had nothing for.
const LIFE_OF_NONE: Duration = Duration::from_secs(10);

/// All that a provider gets of the operator's environment, unless it may use the operator's identity.
const SHARED_VARIABLES: [&str; 9] = [
    "PATH",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "https_proxy",
    "http_proxy",
    "no_proxy",
];
/// These keep the SDKs of AWS and Google from falling back on the node's identity.
const NO_METADATA: [(&str, &str); 2] =
    [("AWS_EC2_METADATA_DISABLED", "true"), ("GCE_METADATA_HOST", "metadata.invalid")];

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Sources")]
pub struct ProviderOptions {
    /// Log in to cloud registries with these providers: a CredentialProviderConfig, as for the kubelet
    #[arg(long, value_name = "FILE", requires = "credential_provider_bin_dir")]
    credential_provider_config: Option<PathBuf>,

    /// The folder that holds their programs
    #[arg(long, value_name = "DIR")]
    credential_provider_bin_dir: Option<PathBuf>,

    /// The namespaces for whose releases a provider may use the operator's own cloud identity [default: none]
    #[arg(long, value_name = "NAMESPACES", value_delimiter = ',')]
    cloud_identity_namespaces: Vec<String>,
}

/// A release's ServiceAccount.
pub trait Account: Sync {
    fn namespace(&self) -> &str;

    fn name(&self) -> &str;

    fn annotations(&self) -> impl Future<Output = Result<BTreeMap<String, String>>> + Send;

    fn token(&self, audience: &str) -> impl Future<Output = Result<String>> + Send;
}

pub struct Providers {
    providers: Vec<Provider>,
    programs: PathBuf,
    trusted_namespaces: Vec<String>,
    logins: Expiring<Option<Password>>,
}

impl Providers {
    pub fn new(options: &ProviderOptions) -> Result<Self> {
        let programs = options.credential_provider_bin_dir.clone().unwrap_or_default();
        let programs = std::path::absolute(&programs).unwrap_or(programs);
        let providers = options.credential_provider_config.as_ref().map(|file| config::read(file, &programs));
        let trusted_namespaces = options.cloud_identity_namespaces.clone();
        Ok(Self {
            providers: providers.transpose()?.unwrap_or_default(),
            programs,
            trusted_namespaces,
            logins: Expiring::default(),
        })
    }

    /// The credentials for an `oci://` address, with the first login that a provider has for it, unless they hold one.
    pub async fn complete(
        &self,
        fetcher: &Fetcher,
        account: &impl Account,
        url: &str,
        given: Credentials,
    ) -> Result<Credentials> {
        let address = Address::parse(url, &["oci"]).ok().filter(|address| given.registry_login(address).is_none());
        let Some(image) = address.map(|address| address.authority() + &address.path) else { return Ok(given) };
        for provider in
            self.providers.iter().filter(|it| it.match_images.iter().any(|pattern| matches(pattern, &image)))
        {
            let key = json!([provider.name, account.namespace(), account.name(), image]).to_string();
            let login = match self.logins.get(&key) {
                Some(login) => login,
                None => {
                    let asked = self.ask(fetcher, provider, account, &image).await;
                    let (login, life) =
                        asked.map_err(|error| error.context(format_args!("the provider {}", provider.name)))?;
                    self.logins.keep(key, login.clone(), life);
                    login
                }
            };
            if let Some(Password { user, password }) = login {
                return Ok(given.with_password(&user, &password));
            }
        }
        Ok(given)
    }

    async fn ask(
        &self,
        fetcher: &Fetcher,
        provider: &Provider,
        account: &impl Account,
        image: &str,
    ) -> Result<(Option<Password>, Duration)> {
        let is_trusted = self.trusted_namespaces.iter().any(|namespace| namespace == account.namespace());
        let attributes = provider.token_attributes.as_ref();
        // Any other provider is made to fall back on the identity of whoever runs it.
        let needs_account = attributes.is_some_and(|attributes| attributes.require_service_account);
        if !needs_account && !is_trusted {
            return Ok((None, LIFE_OF_NONE));
        }
        let mut request =
            json!({"apiVersion": provider.api_version, "kind": "CredentialProviderRequest", "image": image});
        let mut sent = Secrets::default();
        if let Some(attributes) = attributes {
            match attributes.select(account.annotations().await?) {
                Some(annotations) => {
                    let token = account.token(&attributes.service_account_token_audience).await?;
                    sent.extend([token.clone()]);
                    request["serviceAccountToken"] = token.into();
                    request["serviceAccountAnnotations"] = json!(annotations);
                }
                None if needs_account => return Ok((None, LIFE_OF_NONE)),
                None => {}
            }
        }
        let command = self.command(provider, is_trusted);
        let answer = fetcher.run(account.namespace(), move |_| run(command, &request, is_trusted)).await;
        let answer = answer.map_err(|mut error| {
            sent.scrub(std::slice::from_mut(&mut error));
            error
        })?;
        let login = login_in(&answer, image);
        let life = answer["cacheDuration"].as_str().and_then(|text| humantime::parse_duration(text).ok());
        let longest = if login.is_some() { LONGEST_LIFE } else { LIFE_OF_NONE };
        Ok((login, life.unwrap_or(provider.default_cache_duration).min(longest)))
    }

    fn command(&self, provider: &Provider, is_trusted: bool) -> Command {
        let mut command = Command::new(self.programs.join(&provider.name));
        if !is_trusted {
            command.env_clear().envs(NO_METADATA);
            command.envs(SHARED_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        }
        command.args(&provider.args).envs(provider.env.iter().map(|variable| (&variable.name, &variable.value)));
        command
    }
}

fn run(command: Command, request: &Value, is_trusted: bool) -> Result<Value> {
    let home =
        Workspace::new().map_err(|error| Diagnostic::error(format!("cannot write to a temporary folder: {error}")))?;
    // The operator's cloud identity is in the files that git's profile hides.
    let profile = if is_trusted { Profile::Personal } else { Profile::Git };
    let tool = Tool {
        time: TIME_LIMIT,
        memory: Size::mebibytes(512),
        output: Size::mebibytes(1),
        profile,
        workspace: Some(&home),
    };
    let answer = serde_json::from_slice::<Value>(&tool.output(command, request.to_string().as_bytes())?);
    let answer = answer.ok().filter(|answer| answer["kind"] == "CredentialProviderResponse");
    answer.ok_or_else(|| Diagnostic::error("its answer is not a CredentialProviderResponse"))
}

/// The most specific one that is for the image.
fn login_in(answer: &Value, image: &str) -> Option<Password> {
    let entries = answer["auth"].as_object()?.iter().filter(|(pattern, _)| matches(pattern, image));
    let (_, login) = entries.max_by_key(|(pattern, _)| (!pattern.contains('*'), pattern.len()))?;
    let field = |name: &str| login[name].as_str().unwrap_or_default().to_owned();
    Some(Password { user: field("username"), password: field("password") })
}
