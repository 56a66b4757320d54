//! Headless Chromium, driven as a person would. An error in its console fails the test.
//!
//! With `TREL_E2E_SCREENSHOTS=FOLDER`, each audit saves its screen there, at both widths and in both themes.

use std::path::Path;

use anyhow::Result;
use fantoccini::elements::Element;
use fantoccini::wd::WebDriverCompatibleCommand;
use fantoccini::{Client, ClientBuilder, Locator};
use http::Method;
use hyper_util::client::legacy::connect::HttpConnector;
use url::Url;

use super::{Value, json, require, until};
use crate::control_plane::process::{Process, Scratch};
use crate::control_plane::{RUNTIME, free_port};

const AXE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/../linters/node_modules/axe-core/axe.min.js");

const DESKTOP: (&str, u32, u32) = ("desktop", 1360, 860);
const PHONE: (&str, u32, u32) = ("phone", 390, 844);

/// It calls no server of its own accord, resolves no name, and ends with its driver.
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --no-proxy-server --disable-dev-shm-usage --remote-debugging-pipe \
    --hide-scrollbars";
const NO_NAMES: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

/// One of ChromeDriver's own, with its path and its body.
#[derive(Debug)]
struct Extension(&'static str, Value);

impl WebDriverCompatibleCommand for Extension {
    fn endpoint(&self, base: &Url, session: Option<&str>) -> Result<Url, url::ParseError> {
        base.join(&format!("session/{}/{}", session.unwrap(), self.0))
    }

    fn method_and_body(&self, _: &Url) -> (Method, Option<String>) {
        (Method::POST, Some(self.1.to_string()))
    }
}

pub struct Browser {
    client: Client,
    _driver: Process,
    _profile: Scratch,
}

impl Browser {
    pub fn start() -> Self {
        let (profile, port) = (Scratch::new().unwrap(), free_port().unwrap());
        let driver = Process::start(Path::new("chromedriver"), [format!("--port={port}")], &[], profile.join("log"));
        let driver = driver.unwrap();
        until("chromedriver", || {
            let log = driver.last_lines(10);
            assert!(!log.contains("exited with"), "run .ci/install: {log}");
            require!(log.contains("started successfully"), "{log}")
        });
        let mut flags: Vec<_> = FLAGS.split(' ').chain([NO_NAMES]).map(str::to_owned).collect();
        flags.push(format!("--user-data-dir={}", profile.join("profile").display()));
        if rustix::process::geteuid().is_root() {
            flags.push("--no-sandbox".to_owned());
        }
        let capabilities = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(capabilities.as_object().unwrap().clone());
        let client = RUNTIME.block_on(builder.connect(&format!("http://127.0.0.1:{port}"))).unwrap();
        let browser = Self { client, _driver: driver, _profile: profile };
        browser.emulate(DESKTOP, "light");
        browser
    }

    fn devtools(&self, command: &str, parameters: Value) {
        let command = Extension("goog/cdp/execute", json!({"cmd": command, "params": parameters}));
        RUNTIME.block_on(self.client.issue_cmd(command)).unwrap();
    }

    fn emulate(&self, (_, width, height): (&str, u32, u32), theme: &str) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics);
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": theme}]});
        self.devtools("Emulation.setEmulatedMedia", features);
    }

    pub fn open(&self, url: &str) {
        RUNTIME.block_on(self.client.goto(url)).unwrap();
    }

    pub fn back(&self) {
        RUNTIME.block_on(self.client.back()).unwrap();
    }

    pub fn url(&self) -> String {
        RUNTIME.block_on(self.client.current_url()).unwrap().to_string()
    }

    pub fn run(&self, script: &str, arguments: &[Value]) -> Result<Value> {
        Ok(RUNTIME.block_on(self.client.execute(script, arguments.to_vec()))?)
    }

    /// The text of each element that matches, as it is shown.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])].map(it => it.innerText ?? it.textContent)";
        let texts: Vec<String> =
            until("the page", || Ok(serde_json::from_value(self.run(script, &[selector.into()])?)?));
        texts.iter().map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    /// Waits until the elements have these parts, in this order, and returns their text.
    #[track_caller]
    pub fn until_text(&self, selector: &str, parts: &[&str]) -> String {
        until(&format!("{selector} to have {parts:?}"), || {
            let text = self.texts(selector).join("\n");
            let rest = parts.iter().try_fold(&*text, |rest, part| Some(rest.split_once(part)?.1));
            require!(rest.is_some(), "it has `{text}`, in: {:?}", self.texts("main")).map(|()| text.clone())
        })
    }

    #[track_caller]
    pub fn until_texts(&self, selector: &str, wanted: &[&str]) {
        until(&format!("{selector} to be {wanted:?}"), || {
            let texts = self.texts(selector);
            require!(texts == wanted, "they are {texts:?}")
        });
    }

    #[track_caller]
    fn with<F, E>(&self, locator: Locator<'_>, act: impl Fn(Element) -> F)
    where
        F: Future<Output = Result<(), E>>,
        anyhow::Error: From<E>,
    {
        until(&format!("{locator:?}"), || {
            let element = RUNTIME.block_on(self.client.find(locator)).map_err(|error| anyhow::anyhow!("{error}"))?;
            Ok(RUNTIME.block_on(act(element))?)
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.with(Locator::Css(selector), async |element| element.click().await);
    }

    #[track_caller]
    pub fn follow(&self, label: &str) {
        self.with(Locator::LinkText(label), async |element| element.click().await);
    }

    /// Gives the element the focus first. `:focus` is the one that has it.
    #[track_caller]
    pub fn press(&self, selector: &str, keys: &str) {
        self.with(Locator::Css(selector), async |element| element.send_keys(keys).await);
    }

    /// Checks the screen with axe, wide and light, and narrow and dark. It must also fit either width.
    #[track_caller]
    pub fn audit(&self, name: &str) {
        let axe = std::fs::read_to_string(AXE).expect("axe-core is missing: run .ci/install");
        self.run(&format!("if (!window.axe) {{ {axe} }}"), &[]).unwrap();
        let check = "return axe.run({resultTypes: ['violations']}).then(({violations}) => \
            violations.map(it => `${it.id}: ${it.nodes[0].html}: ${it.nodes[0].failureSummary}`))";
        for (screen, theme) in [(PHONE, "dark"), (DESKTOP, "light")] {
            self.emulate(screen, theme);
            self.save_screenshots(name, screen, theme);
            assert_eq!(self.run(check, &[]).unwrap(), json!([]), "{name}, {theme}");
            let excess = self.run("return document.documentElement.scrollWidth - innerWidth", &[]).unwrap();
            assert_eq!(excess, 0, "{name} is wider than a {}", screen.0);
        }
    }

    fn save_screenshots(&self, name: &str, screen: (&str, u32, u32), last_theme: &str) {
        let Some(folder) = std::env::var_os("TREL_E2E_SCREENSHOTS") else { return };
        let height = self.run("return document.documentElement.scrollHeight", &[]).unwrap().as_u64().unwrap();
        for theme in ["light", "dark"] {
            self.emulate((screen.0, screen.1, height.min(2400) as u32), theme);
            let file = Path::new(&folder).join(format!("{name}-{}-{theme}.png", screen.0));
            std::fs::write(file, RUNTIME.block_on(self.client.screenshot()).unwrap()).unwrap();
        }
        self.emulate(screen, last_theme);
    }

    fn take_console(&self) -> Vec<String> {
        let entries = RUNTIME.block_on(self.client.issue_cmd(Extension("se/log", json!({"type": "browser"})))).unwrap();
        entries.as_array().unwrap().iter().map(|entry| entry["message"].as_str().unwrap().to_owned()).collect()
    }

    /// Chromium logs each response that is an error. This takes those that the test has provoked, and no others.
    #[track_caller]
    pub fn expect_failed_requests(&self, cause: &str) {
        let entries = self.take_console();
        let is_expected = |entry: &String| entry.contains("Failed to load resource") && entry.contains(cause);
        assert!(!entries.is_empty() && entries.iter().all(is_expected), "expected only {cause} in {entries:?}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let console = if std::thread::panicking() { Vec::new() } else { self.take_console() };
        let _ = RUNTIME.block_on(self.client.clone().close());
        assert!(console.is_empty(), "the console has {console:#?}");
    }
}
