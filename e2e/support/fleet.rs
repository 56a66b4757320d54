//! Other clusters, and the Secrets by which a hub reaches them.

use std::sync::{Arc, LazyLock, RwLock};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::Method;

use super::web::{self, Reply, Request};
use super::{Value, World, json, secret, start_control_plane, with};
use crate::control_plane::ControlPlane;

/// Tests that do not break another cluster share these, as they share the hub's.
static SPOKES: [LazyLock<Arc<RwLock<ControlPlane>>>; 2] =
    [LazyLock::new(start_control_plane), LazyLock::new(start_control_plane)];

impl World {
    /// A namespace of the same name in one of two other clusters. No operator runs there.
    pub fn spoke(&self, index: usize) -> Self {
        Self::prepare_in(self.namespace.clone(), SPOKES[index].clone(), &[])
    }

    /// The same in a cluster that the test may break.
    pub fn own_spoke(&self) -> Self {
        Self::named(&self.namespace)
    }

    /// A new token of one of the namespace's ServiceAccounts.
    pub fn token(&self, account: &str) -> String {
        let path = self.text(&format!("/api/v1/namespaces/$NS/serviceaccounts/{account}/token"));
        let answer = self.request(Method::POST, &path, "application/json", &json!({"spec": {}})).unwrap();
        answer["status"]["token"].as_str().unwrap().to_owned()
    }

    /// A kubeconfig that names no file.
    pub fn login(&self, account: &str) -> Value {
        let plane = self.plane();
        let mut login: Value = std::fs::read_to_string(plane.kubeconfig()).unwrap().parse().unwrap();
        let authority = BASE64.encode(std::fs::read(plane.certificate()).unwrap());
        drop(plane);
        let cluster = &mut login["clusters"][0]["cluster"];
        *cluster = json!({"server": cluster["server"], "certificate-authority-data": authority});
        login["users"][0]["user"] = json!({"token": self.token(account)});
        login
    }

    /// What a server answers that passes requests on to this cluster, as `deployer`. It refuses every watch.
    pub fn relay(&self) -> impl Fn(&Request) -> Reply + Send + Sync + use<> {
        let (login, token) = (self.login("deployer"), self.token("deployer"));
        let server = login["clusters"][0]["cluster"]["server"].as_str().unwrap().to_owned();
        let _ = tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = reqwest::blocking::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
        let client = client.build().unwrap();
        move |request| {
            if request.path.contains("watch=true") {
                let status = json!({"kind": "Status", "status": "Failure", "code": 403, "message": "no watches"});
                return Reply { status: 403, ..Reply::ok(status.to_string()) };
            }
            let mut passed = client.request(request.method.parse().unwrap(), format!("{server}{}", request.path));
            for name in ["accept", "content-type"] {
                passed = passed.header(name, request.header(name));
            }
            let answer = passed.bearer_auth(&token).body(request.body.clone()).send().unwrap();
            Reply { status: answer.status().as_u16(), ..Reply::ok(answer.bytes().unwrap()) }
        }
    }

    /// Creates or replaces the Secret of a cluster.
    pub fn register(&self, name: &str, login: &Value, labels: Value) {
        self.apply(&with(&secret(name, json!({"value": login.to_string()})), json!({"metadata": {"labels": labels}})));
    }

    /// The API server takes connections meanwhile, and answers nothing.
    pub fn while_frozen<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        let signal = |name| self.plane().api_server.as_ref().unwrap().signal(name).unwrap();
        signal("STOP");
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        signal("CONT");
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// A kubeconfig for a server that has a certificate of the tests' authority.
pub fn login_at(url: &str, user: Value) -> Value {
    json!({
        "clusters": [{"name": "e2e", "cluster": {"server": url, "certificate-authority-data": BASE64.encode(web::authority())}}],
        "users": [{"name": "e2e", "user": user}],
        "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e"}}],
        "current-context": "e2e",
    })
}
