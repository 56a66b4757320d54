//! Who gets in, and with whose rights.

use std::net::TcpListener;
use std::process::Command;

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::redirect::Policy;

use super::ENTER;
use crate::support::ui::Ui;
use crate::support::*;

const RELEASE: &str = "TemplateRelease/app";

fn client() -> Client {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Client::builder().no_proxy().redirect(Policy::none()).build().unwrap()
}

fn status(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

fn suspension(world: &World, ui: &Ui, client: &Client) -> RequestBuilder {
    let request = client.post(ui.at(&world.text("/releases/$NS/app/suspend")));
    let form = format!("uid={}", world.uid(RELEASE).as_str().unwrap());
    request.header("content-type", "application/x-www-form-urlencoded").body(form)
}

/// A ServiceAccount that may do this in the namespace, to all but Secrets. Returns its token.
fn add_user(world: &World, name: &str, verbs: &[&str]) -> String {
    let resources = ["templatereleases", "templatereleasesets", "configmaps", "deployments", "events"];
    let rules = json!([{"apiGroups": ["", "apps", "trel.dev"], "resources": resources, "verbs": verbs}]);
    world.apply(&format!(
        "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}}}}}\n---\n\
         {{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: {name}}}, rules: {rules}}}\n---\n\
         {{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: {name}}},\n \
           roleRef: {{kind: Role, name: {name}}}, subjects: [{{kind: ServiceAccount, name: {name}, namespace: $NS}}]}}"
    ));
    let right = json!({"namespace": world.namespace, "verb": verbs[0], "resource": "events"});
    world.until_allowed(&world.text(&format!("$NS:{name}")), right, true);
    world.token(name)
}

#[test]
fn on_a_laptop_it_needs_its_token_its_host_and_its_origin() {
    let world = World::new();
    world.deploy(&[&config("a", "1")]);
    let (ui, client) = (world.ui(), client());
    for path in ["/", "/?token=guess", "/?version=none", "/no/such/page"] {
        assert_eq!(status(client.get(ui.at(path))), 401, "{path}");
    }
    let welcome = client.get(&ui.url).send().unwrap();
    assert_eq!(welcome.headers()["location"], "/");
    let (cookie, attributes) = welcome.headers()["set-cookie"].to_str().unwrap().split_once(';').unwrap();
    assert_has(attributes, &["HttpOnly", "SameSite"]);
    let overview = || client.get(ui.at("/")).header("cookie", cookie);
    let policy = overview().send().unwrap().error_for_status().unwrap().headers()["content-security-policy"].clone();
    assert!(policy.to_str().unwrap().starts_with("default-src 'none'; script-src 'self';"));
    assert_eq!(status(overview().header("host", "example.com")), 421);

    let suspend = || suspension(&world, &ui, &client);
    assert_eq!(status(suspend().header("origin", ui.origin())), 401);
    assert_eq!(status(suspend().header("cookie", cookie)), 403);
    assert_eq!(status(suspend().header("cookie", cookie).header("origin", "http://127.0.0.1:1")), 403);
    assert_eq!(world.field(RELEASE, "/spec/suspend"), Value::Null);
    assert_eq!(status(suspend().header("cookie", cookie).header("origin", ui.origin())), 303);
    assert_eq!(world.field(RELEASE, "/spec/suspend"), true);

    for (arguments, complaint) in [("--address 192.0.2.1:0", "not on loopback"), ("--allow-hosts a", "--shared")] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trel"));
        let output =
            command.arg("ui").args(arguments.split(' ')).env("KUBECONFIG", world.plane().kubeconfig()).output();
        assert_has(&String::from_utf8(output.unwrap().stderr).unwrap(), &[complaint]);
    }
}

#[test]
fn when_shared_each_user_has_their_own_rights_and_never_the_servers() {
    let world = World::new();
    world.apply(&secret("values", json!({"values.yaml": "word: a-secret-word"})));
    let template = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  key: #@ data.values.word";
    world.deploy_with(
        &[template, &secret("own", json!({"key": "value"})), &reading(&deployment("web", "web:1"), &["own"])],
        json!({"valuesFrom": [{"secret": {"name": "values", "key": "values.yaml"}}]}),
    );
    let [viewer, stranger] = [("viewer", &["get", "list", "watch"][..]), ("stranger", &["create"])];
    let [viewer, stranger] = [viewer, stranger].map(|(name, verbs)| add_user(&world, name, verbs));
    // Its kubeconfig is the administrator's.
    let (ui, client) = (Ui::start(&world.plane().kubeconfig(), &["--shared"]), client());
    let get = |token: &str, path: &str| client.get(ui.at(&world.text(path))).bearer_auth(token);
    let object = "/releases/$NS/app/objects/ConfigMap/$NS/a";
    let until_page = |token: &str, path: &str, part: &str| {
        until(part, || {
            let page = get(token, path).send()?.text()?;
            assert!(!page.contains("a-secret-word"), "{page}");
            require!(page.contains(part), "{page}")
        });
    };
    let deployer = world.token("deployer");
    until_page(&deployer, &format!("{object}?field=data.key"), "all.yaml:7");
    until_page(&deployer, &format!("{object}?view=live"), "(secret)");
    until_page(&deployer, "/?namespace=$NS", "1 release");
    until_page(&viewer, object, "Origins come from a render with your own rights");
    until_page(&viewer, &format!("{object}?view=live"), "each value that the render lacks is masked");
    for path in ["/?namespace=$NS", "/releases/$NS/app", object] {
        assert_eq!([status(get(&stranger, path)), status(get("guess", path))], [403, 401], "{path}");
    }
    assert_eq!(status(suspension(&world, &ui, &client).bearer_auth(&viewer).header("origin", ui.origin())), 409);
    assert_eq!(world.field(RELEASE, "/spec/suspend"), Value::Null);

    let browser = ui.browser();
    browser.audit("sign-in");
    browser.press("#token", &format!("guess{ENTER}"));
    browser.until_text("main", &["does not accept that token"]);
    browser.expect_failed_requests("401");
    browser.press("#token", &format!("{viewer}{ENTER}"));
    browser.until_text("body", &[":viewer", "You lack the right to this", "trel-view"]);
    browser.audit("forbidden");
    browser.expect_failed_requests("403");
    browser.press("[name=namespace]", &world.text(&format!("$NS{ENTER}")));
    browser.until_text("main", &["You may not list all namespaces"]);
    browser.open(&ui.url);
    browser.follow("app");
    browser.until_text("main", &["Secret: the release has 1, which you may not list", "Secret · Not shown"]);
    browser.follow("Suspend");
    browser.until_text(".dialog", &["You lack the right to this", "trel-edit"]);
    assert!(browser.texts("#confirm").is_empty());
    browser.click(".bar form button");
    browser.until_texts("h1", &["Sign in"]);
    browser.expect_failed_requests("401");
}

#[test]
fn when_shared_it_reaches_only_the_addresses_that_the_operator_would() {
    let world = World::without_operator();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let mut login = world.login("deployer");
    login["clusters"][0]["cluster"]["server"] = format!("https://{address}").into();
    world.register("eu", &login, json!({}));
    world.release_with("away", &[&config("a", "1")], json!({"cluster": {"secretName": "eu"}}));
    world.release_spec(
        "fetched",
        json!({"sources": [{"name": "app", "http": {"url": format!("http://{address}/a.yaml")}}]}),
    );
    let (ui, client, token) =
        (Ui::start(&world.plane().kubeconfig(), &["--shared"]), client(), world.token("deployer"));
    for page in ["away/objects/ConfigMap/$NS/a?view=live", "fetched/objects/ConfigMap/$NS/a"] {
        until(page, || {
            let text =
                client.get(ui.at(&world.text(&format!("/releases/$NS/{page}")))).bearer_auth(&token).send()?.text()?;
            require!(text.contains("loopback or link-local address, which is not allowed"), "{text}")
        });
    }
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err(), "it has connected");
}
