//! How soon the web page appears in Chromium, for a large release and for many.

use std::time::Duration;

use crate::fleet::{self, Readiness, names};
use crate::report::{median, row, seconds};
use crate::support::browser::Browser;
use crate::support::*;

const SERVICES: usize = 250;
const RELEASES: usize = 5000;
const RUNS: usize = 5;

pub fn run() {
    let mut world = World::alone();
    let readiness = Readiness::new(&world);
    readiness.deploy(&world, &["large".to_owned()], SERVICES, 0);
    readiness.deploy(&world, &["small".to_owned()], 1, 0);
    drop(readiness);
    fleet::settle(&world);
    let browser = Browser::start();
    let path = world.text("/releases/$NS/large");
    time(&world, &browser, "a release of 1,000 objects", &path, ("#objects .pages span", "Page 1 of 9"));

    // The page reads only the releases themselves, so the others are copies of one that the operator has deployed.
    world.kill_operator();
    let status = json!({"status": world.status("small")});
    fleet::in_parallel(&names("copy", RELEASES - 2), |name| {
        world.try_apply(&fleet::release(&world, name, 1, 0)).unwrap();
        world.try_patch("trel", &(world.path(&format!("TemplateRelease/{name}")) + "/status"), &status).unwrap();
    });
    fleet::settle(&world);
    time(&world, &browser, "the overview of 5,000 releases", "/", ("#count", "5000 releases, 0 sets"));
}

/// From the start of the navigation until an element has its text: in a `trel ui` that has just started, and again.
fn time(world: &World, browser: &Browser, what: &str, path: &str, (selector, text): (&str, &str)) {
    let (mut first, mut again) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        let ui = world.ui();
        let url = ui.url.replace("/?", &format!("{path}?"));
        for samples in [&mut first, &mut again] {
            samples.push(seconds(|| {
                browser.open(&url);
                browser.until_texts(selector, &[text]);
            }));
            browser.open("about:blank");
            std::thread::sleep(Duration::from_secs(2));
        }
    }
    for (when, samples) in [("just after its start", first), ("later", again)] {
        let time = median(&samples);
        row(&format!("The web page, {when}: {what}"), format!("{time:.2} s"), "under 1 s", time < 1.0);
    }
}
