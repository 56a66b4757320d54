//! A real OCI registry on loopback.

use std::net::TcpStream;

use super::tools::Home;
use super::web::PKI;
use super::{json, until};
use crate::control_plane::process::Process;
use crate::control_plane::{binaries, free_port};

/// The user `me` with the password `open-sesame`.
const PASSWORDS: &str = "me:$2y$04$trelTestSaltOfTwentyTe45GkVqB3lzLWkWxa1TQSowkyaBcw.uO";

pub struct Registry {
    /// Its host and port.
    pub host: String,
    _process: Process,
}

impl Registry {
    /// A private one has TLS and wants a password. All registries in one home hold the same artifacts.
    pub fn start(home: &Home, is_private: bool) -> Self {
        let host = format!("127.0.0.1:{}", free_port().unwrap());
        let storage = json!({"filesystem": {"rootdirectory": home.0.join("registry")}});
        let mut config = json!({"version": "0.1", "storage": storage, "http": {"addr": host}});
        if is_private {
            config["http"]["tls"] = json!({"certificate": PKI.join("tls.crt"), "key": PKI.join("tls.key")});
            config["auth"] =
                json!({"htpasswd": {"realm": "test", "path": home.0.write("passwords", PASSWORDS).unwrap()}});
        }
        let config = home.0.write(&format!("{host}.json"), &config.to_string()).unwrap();
        let (program, log) = (binaries::peer("docker-registry").unwrap(), home.0.join("registry.log"));
        let process = Process::start(&program, ["serve".into(), config], &[], log).unwrap();
        until("the registry", || Ok(TcpStream::connect(&host)?));
        Self { host, _process: process }
    }
}
