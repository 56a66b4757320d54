//! Makes keys and signatures with the real ssh-keygen, gpg and cosign.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::git::GitServer;
use super::tools::{Home, run};
use super::{Value, config, json, secret};

/// Without these, cosign would ask the public sigstore for its settings and write to its log.
pub const OFFLINE: &str = "--use-signing-config=false --tlog-upload=false";
/// cosign's two layouts.
pub const LAYOUTS: [&str; 2] = ["--new-bundle-format=false", "--new-bundle-format=true"];

/// Someone with a home folder of keys.
pub struct Signer {
    pub home: Home,
}

/// The settings with which git signs.
pub struct GitKey(Vec<String>);

impl Signer {
    pub fn new() -> Self {
        Self { home: Home::new() }
    }

    /// Its public key is in `NAME.pub`.
    pub fn ssh_key(&self, name: &str, options: &str) -> GitKey {
        run(self.home.command("ssh-keygen").args(["-q", "-N", "", "-f", name]), options);
        self.ssh_file(name)
    }

    pub fn ssh_file(&self, file: &str) -> GitKey {
        GitKey(vec!["gpg.format=ssh".to_owned(), format!("user.signingKey={}", self.home.0.join(file).display())])
    }

    pub fn gpg(&self, arguments: &str) -> String {
        run(self.home.command("gpg").args(["--batch", "--yes", "--pinentry-mode=loopback", "--passphrase="]), arguments)
    }

    /// Those of a key, and then of its subkeys.
    pub fn fingerprints(&self, name: &str) -> Vec<String> {
        let listing = self.gpg(&format!("--with-colons --list-keys ={name}"));
        listing.lines().filter_map(|line| Some(line.strip_prefix("fpr:")?.replace(':', ""))).collect()
    }

    pub fn gpg_key(&self, fingerprint: &str, options: &str) -> GitKey {
        let path = self.home.0.join(&format!("gpg-{}", fastrand::u64(..)));
        let folder = self.home.0.join(".gnupg");
        fs::write(&path, format!("#!/bin/sh\nexec gpg --homedir '{}' {options} \"$@\"\n", folder.display())).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
        GitKey(vec![format!("gpg.program={}", path.display()), format!("user.signingKey={fingerprint}!")])
    }

    pub fn cosign(&self) -> Command {
        let mut command = self.home.command("cosign");
        // Should it look for the public root all the same, it finds a folder without one.
        command.env("COSIGN_PASSWORD", "").env("TUF_MIRROR", format!("file://{}", self.home.0.join("tuf").display()));
        command
    }

    /// Returns the public key.
    pub fn cosign_key(&self, name: &str) -> String {
        run(&mut self.cosign(), &format!("generate-key-pair --output-key-prefix {name}"));
        self.home.read(&format!("{name}.pub"))
    }

    pub fn cosign_sign(&self, key: &str, layout: &str, reference: &str) {
        run(&mut self.cosign(), &format!("sign --yes {OFFLINE} {layout} --key {key}.key {reference}"));
    }

    /// Pushes the ConfigMap `a` with this value, and returns the reference with its digest.
    pub fn push(&self, repository: &str, value: &str) -> String {
        self.home.write("a.yaml", config("a", value));
        self.home.run(&format!("oras push --plain-http {repository}:latest a.yaml"));
        format!("{repository}@{}", self.home.run(&format!("oras resolve --plain-http {repository}:latest")).trim())
    }

    /// The value in the ConfigMap that `trel render` makes of this source, or its complaint.
    pub fn render(&self, mut source: Value, signers: &str) -> Result<String, String> {
        source["name"] = "app".into();
        source["verify"]["secretName"] = "signers".into();
        let head = json!({"name": "app", "namespace": "shop"});
        let release = json!({
            "apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": head, "spec": {"sources": [source]},
        });
        let signers = match signers.strip_prefix("base64:") {
            Some(bytes) => super::with(&secret("signers", json!({})), json!({"data": {"keys": bytes}})),
            None => secret("signers", json!({"keys": signers})),
        };
        self.home.write("release.yaml", format!("{release}\n---\n{signers}"));
        self.home.render("release.yaml").map(|objects| objects[0]["data"]["key"].as_str().unwrap().to_owned())
    }
}

impl Drop for Signer {
    fn drop(&mut self) {
        if self.home.0.join(".gnupg").exists() {
            let _ = self.home.command("gpgconf").args(["--kill", "all"]).status();
        }
    }
}

impl GitKey {
    pub fn run(&self, git: &GitServer, arguments: &str) {
        let settings = self.0.iter().flat_map(|setting| ["-c", setting]);
        git.run(&settings.chain(arguments.split(' ')).collect::<Vec<_>>());
    }

    /// Commits the ConfigMap `a` with this value, and returns the hash. The branch never has it unsigned.
    pub fn commit(&self, git: &GitServer, value: &str) -> String {
        fs::write(format!("{}/a.yaml", git.run(&["rev-parse", "--show-toplevel"])), config("a", value)).unwrap();
        git.run(&["add", "--all"]);
        self.run(git, "commit --gpg-sign --allow-empty --message=change");
        git.run(&["rev-parse", "HEAD"])
    }
}
