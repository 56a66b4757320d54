//! Reads the Secret that says how to reach another cluster.
//!
//! It is data from a tenant. Only the fields that are named here are taken over, so nothing in it can run a program or
//! read a file, and no error quotes it.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::Uri;
use kube::config::{AuthInfo, Cluster, ExecConfig, Kubeconfig};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::live::Live;
use super::plugins::{Plugins, Tokens, Wish};

/// Those of Flux and Cluster API, and the name that most other tools give it.
const USUAL_KEYS: [&str; 3] = ["value", "value.yaml", "kubeconfig"];

/// It has no `Debug`, since it holds credentials.
#[derive(Clone)]
pub struct Login {
    pub(super) config: kube::Config,
    /// The plugin that it names, and that plugin's tokens once it has been allowed.
    pub(super) plugin: Option<(Wish, Option<Tokens>)>,
}

impl Login {
    /// `user` is who to impersonate.
    pub fn read(secret: &Live, key: Option<&str>, user: Option<String>) -> Result<Self, String> {
        let entries = secret.value["data"].as_object().into_iter().flatten();
        let text = |value: &Value| String::from_utf8(BASE64.decode(value.as_str()?).ok()?).ok();
        let data: BTreeMap<_, _> = entries.filter_map(|(key, value)| Some((key.as_str(), text(value)?))).collect();
        let (name, cluster, mut credentials) = match (key, data.get("server"), data.get("config")) {
            (Some(key), ..) => from_kubeconfig(data.get(key).ok_or(format!("it has no text under the key `{key}`"))?)?,
            (None, Some(server), Some(config)) => from_argo(data.get("name"), server, config)?,
            (None, ..) => {
                let found = USUAL_KEYS.iter().find_map(|key| data.get(key));
                from_kubeconfig(found.ok_or("it has none of the keys `value`, `value.yaml` and `kubeconfig`")?)?
            }
        };
        let plugin = credentials.exec.take().map(|exec| wish(exec, name)).transpose()?.map(|wish| (wish, None));
        let mut config = address(cluster)?;
        config.auth_info = plain_credentials(credentials)?;
        if user.is_some() {
            config.auth_info.impersonate = user;
            config.auth_info.impersonate_groups = None;
        }
        Ok(Self { config, plugin })
    }

    /// Lets it use the plugin that it names, if the releases of this namespace may.
    pub fn allow(&mut self, plugins: &Plugins, namespace: &str) -> Result<(), String> {
        if let Some((wish, tokens)) = &mut self.plugin {
            *tokens = Some(plugins.grant(wish, namespace, &self.config)?);
        }
        Ok(())
    }

    pub fn server(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').to_owned()
    }

    /// Covers the certificates that the server is checked against.
    pub fn authority(&self) -> String {
        hex::encode(&Sha256::digest(self.config.root_cert.clone().unwrap_or_default().concat())[..12])
    }

    /// Equal for logins that reach the same server in the same way, as the same user.
    pub fn fingerprint(&self) -> [u8; 32] {
        let kube::Config { auth_info, proxy_url, tls_server_name, .. } = &self.config;
        let proxy = proxy_url.as_ref().map(Uri::to_string);
        let plugin = self.plugin.as_ref().map(|(wish, _)| wish);
        Sha256::digest(json!([self.server(), self.authority(), proxy, tls_server_name, auth_info, plugin]).to_string())
            .into()
    }
}

fn from_kubeconfig(text: &str) -> Result<(String, Cluster, AuthInfo), String> {
    let file =
        Kubeconfig::from_yaml(text.trim_start_matches('\u{feff}')).map_err(|_| "it holds no valid kubeconfig")?;
    let named = match (file.current_context.as_deref().unwrap_or_default(), &file.contexts[..]) {
        ("", [only]) => Some(only),
        ("", _) => return Err("its kubeconfig needs a current-context".to_owned()),
        (current, all) => all.iter().find(|context| context.name == current),
    };
    let context = named.and_then(|named| named.context.as_ref()).ok_or("its kubeconfig lacks its current-context")?;
    let cluster = file.clusters.into_iter().find(|cluster| cluster.name == context.cluster);
    let user = file.auth_infos.into_iter().find(|user| Some(&user.name) == context.user.as_ref());
    Ok((
        context.cluster.clone(),
        cluster.and_then(|named| named.cluster).ok_or("its kubeconfig lacks the cluster of its context")?,
        user.and_then(|named| named.auth_info).ok_or("its kubeconfig lacks the user of its context")?,
    ))
}

fn from_argo(name: Option<&String>, server: &str, config: &str) -> Result<(String, Cluster, AuthInfo), String> {
    let config: Value = config.parse().map_err(|_| "its `config` is not JSON")?;
    if !config["awsAuthConfig"].is_null() {
        return Err(refused("awsAuthConfig", "would run a program"));
    }
    let exec = serde_json::from_value(config["execProviderConfig"].clone());
    let exec = exec.map_err(|_| refused("execProviderConfig", "would run a program"))?;
    let tls = &config["tlsClientConfig"];
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let cluster = Cluster {
        server: Some(server.trim().to_owned()),
        insecure_skip_tls_verify: tls["insecure"].as_bool(),
        certificate_authority_data: text(&tls["caData"]),
        tls_server_name: text(&tls["serverName"]),
        proxy_url: text(&config["proxyUrl"]),
        ..Cluster::default()
    };
    let credentials = AuthInfo {
        exec,
        token: text(&config["bearerToken"]).map(|token| token.into()),
        username: text(&config["username"]),
        password: text(&config["password"]).map(Into::into),
        client_certificate_data: text(&tls["certData"]),
        client_key_data: text(&tls["keyData"]).map(Into::into),
        ..AuthInfo::default()
    };
    Ok((name.map(|name| name.trim().to_owned()).unwrap_or_default(), cluster, credentials))
}

/// `exec` can only name a plugin, whose command line is the administrator's.
fn wish(exec: ExecConfig, cluster: String) -> Result<Wish, String> {
    let is_bare = exec.args.unwrap_or_default().is_empty() && exec.env.unwrap_or_default().is_empty();
    let plugin = exec.command.filter(|_| is_bare).ok_or_else(|| refused("exec", "has arguments or variables"))?;
    Ok(Wish { plugin, cluster })
}

fn refused(field: &str, harm: &str) -> String {
    format!("`{field}` is not allowed, since it {harm}; put a token or a client certificate into the Secret itself")
}

fn is_set(text: Option<&str>) -> bool {
    text.is_some_and(|text| !text.is_empty())
}

fn address(cluster: Cluster) -> Result<kube::Config, String> {
    if is_set(cluster.certificate_authority.as_deref()) {
        return Err("`certificate-authority` is not allowed, since it names a file; use its `-data` form".to_owned());
    }
    if cluster.insecure_skip_tls_verify == Some(true) {
        return Err("it turns off the check of the server's certificate; give the authority's instead".to_owned());
    }
    let is_plain = |uri: &Uri| {
        uri.scheme_str() == Some("https")
            && uri.query().is_none()
            && uri.authority().is_some_and(|it| !it.as_str().contains('@'))
    };
    let server = cluster.server.unwrap_or_default().parse().ok().filter(is_plain);
    let mut config = kube::Config::new(server.ok_or("its server must be an https:// address, with no login or query")?);
    config.tls_server_name = cluster.tls_server_name.filter(|name| !name.is_empty());
    config.proxy_url = None;
    if let Some(proxy) = cluster.proxy_url.filter(|proxy| !proxy.is_empty()) {
        let proxy = proxy.parse().ok().filter(|uri: &Uri| matches!(uri.scheme_str(), Some("http" | "socks5")));
        config.proxy_url = Some(proxy.ok_or("its proxy must be an http:// or a socks5:// address")?);
    }
    if let Some(data) = cluster.certificate_authority_data.filter(|data| !data.is_empty()) {
        let pem = BASE64.decode(data.split_whitespace().collect::<String>()).unwrap_or_default();
        let found: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().map(|der| der.to_vec()).collect();
        if found.is_empty() {
            return Err("its certificate authority is no PEM certificate in base64".to_owned());
        }
        config.root_cert = Some(found);
    }
    Ok(config)
}

fn plain_credentials(user: AuthInfo) -> Result<AuthInfo, String> {
    if user.auth_provider.is_some() {
        return Err(refused("auth-provider", "would run a program"));
    }
    let files = [
        ("tokenFile", &user.token_file),
        ("client-certificate", &user.client_certificate),
        ("client-key", &user.client_key),
    ];
    if let Some((field, _)) = files.into_iter().find(|(_, path)| is_set(path.as_deref())) {
        return Err(refused(field, "names a file"));
    }
    // A block scalar ends with a line break, and kube panics on a token that no header can hold.
    let token = json!(user)["token"].as_str().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    if token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err("its token is not one word of ASCII".to_owned());
    }
    Ok(AuthInfo {
        token: token.map(Into::into),
        username: user.username,
        password: user.password,
        client_certificate_data: user.client_certificate_data,
        client_key_data: user.client_key_data,
        impersonate: user.impersonate,
        impersonate_groups: user.impersonate_groups,
        ..AuthInfo::default()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(data: &[(&str, &str)]) -> Result<Login, String> {
        let data: Value = data.iter().map(|(key, text)| (*key, BASE64.encode(text))).collect();
        let mut login = Login::read(&json!({"metadata": {}, "data": data}).try_into().unwrap(), None, None)?;
        login.allow(&Plugins::default(), "shop").map(|()| login)
    }

    fn kubeconfig(cluster: &str, user: &str) -> String {
        format!(
            "clusters:\n- name: c\n  cluster: {{{cluster}}}\nusers:\n- name: u\n  user: {{{user}}}\n\
             contexts:\n- name: only\n  context: {{cluster: c, user: u}}\n"
        )
    }

    const SERVER: &str = "server: 'https://eu.example.com:6443'";

    #[test]
    fn every_form_of_one_login_is_the_same_and_other_credentials_are_not() {
        let plain = kubeconfig(SERVER, "token: hush");
        let wanted = read(&[("value", &plain)]).unwrap().fingerprint();
        let argo = [("server", "https://eu.example.com:6443/\n"), ("config", r#"{"bearerToken": "hush"}"#)];
        let saved = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
        for data in [&argo[..], &[("value.yaml", &plain)], &[("kubeconfig", &saved)]] {
            assert_eq!(read(data).unwrap().fingerprint(), wanted);
        }
        for user in ["token: other", "token: hush, as: someone"] {
            assert_ne!(read(&[("value", &kubeconfig(SERVER, user))]).unwrap().fingerprint(), wanted);
        }
    }

    #[test]
    fn what_runs_a_program_reads_a_file_or_drops_tls_is_refused_by_name() {
        let with = |field| format!("{SERVER}, {field}");
        for (cluster, user, words) in [
            (SERVER, "exec: {command: hush}", "`exec` is not allowed"),
            (SERVER, "exec: {command: eks, args: [hush]}", "has arguments"),
            (SERVER, "auth-provider: {name: gcp, config: {cmd-path: hush}}", "`auth-provider` is not allowed"),
            (SERVER, "tokenFile: /hush", "`tokenFile` is not allowed"),
            (SERVER, "client-certificate: /hush", "`client-certificate` is not allowed"),
            (SERVER, "client-key: /hush", "`client-key` is not allowed"),
            (&with("certificate-authority: /hush"), "token: hush", "names a file"),
            (&with("certificate-authority-data: hush"), "token: hush", "no PEM certificate"),
            (&with("insecure-skip-tls-verify: true"), "token: hush", "turns off the check"),
            (&with("proxy-url: 'file:///hush'"), "token: hush", "its proxy must be"),
            ("server: 'http://eu.example.com'", "token: hush", "https://"),
            ("server: 'https://me:hush@eu.example.com'", "token: hush", "no login"),
            (SERVER, "token: [hush", "no valid kubeconfig"),
        ] {
            let error = read(&[("value", &kubeconfig(cluster, user))]).err().unwrap();
            assert!(error.contains(words) && !error.contains("hush"), "{error}");
        }
        let argo = [("server", "https://eu.example.com"), ("config", r#"{"execProviderConfig": {"command": "a"}}"#)];
        assert!(read(&argo).err().unwrap().contains("`exec` is not allowed"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_error_quotes_a_damaged_kubeconfig(place in 0..150_usize, damage in "[ -~\n]{0,3}") {
            let mut text = kubeconfig(SERVER, "token: hush");
            text.insert_str(place.min(text.len()), &damage);
            prop_assert!(!read(&[("value", &text)]).err().unwrap_or_default().contains("hush"));
        }
    }
}
