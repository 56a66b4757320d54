//! Changes, drift, and releases that come and go, for `TREL_SOAK_MINUTES` (20).

use std::time::{Duration, Instant};

use crate::fleet::{Readiness, Repairs, names};
use crate::report::{median, row};
use crate::support::*;
use crate::usage;

const RELEASES: usize = 100;
/// An allocator's own slack.
const GROWTH: f64 = 1.1;

pub fn run() {
    let minutes = std::env::var("TREL_SOAK_MINUTES").map_or(20, |text| text.parse().unwrap());
    let (world, all) = (&World::alone(), names("r", RELEASES));
    let (readiness, repairs) = (Readiness::new(world), Repairs::new(world));
    readiness.deploy(world, &all, 1, 0);
    let (start, mut random, mut samples, mut round) = (Instant::now(), fastrand::Rng::with_seed(1), Vec::new(), 0);
    let (mut mark, mut watches) = (Default::default(), 0.0);
    while start.elapsed() < Duration::from_secs(minutes * 60) {
        round += 1;
        let mut chosen: Vec<_> = random.choose_multiple(all.iter().cloned(), 5);
        chosen.push(format!("guest{round}"));
        readiness.deploy(world, &chosen, 1 + round % 2, round);
        (0..5).for_each(|_| _ = repairs.time_one(world, &all[random.usize(..RELEASES)]));
        // It is the only release with this kind, so a watch starts and stops.
        world.deploy(&["{apiVersion: v1, kind: Secret, metadata: {name: guest}}"]);
        for guest in ["app", &format!("guest{round}")].map(|name| format!("TemplateRelease/{name}")) {
            world.delete(&guest);
            world.until_gone(&guest);
        }
        std::thread::sleep(Duration::from_secs(1));
        let requests = world.requests(std::mem::replace(&mut mark, world.mark()));
        let opened = requests.iter().filter(|request| request.verb == "watch");
        watches += opened.map(|request| if request.is_finished { -1.0 } else { 1.0 }).sum::<f64>();
        samples.push([usage::mebibytes(), usage::descriptors() as f64, watches]);
    }
    // The first quarter fills each release's history.
    let quarter = |index: usize, column: usize| {
        let part = &samples[samples.len() * index / 4..samples.len() * (index + 1) / 4];
        median(&part.iter().map(|sample| sample[column]).collect::<Vec<_>>())
    };
    let columns = ["MiB", "descriptors", "watches"].into_iter().enumerate();
    let figures: Vec<_> = columns
        .map(|(column, unit)| format!("{:.0} to {:.0} {unit}", quarter(1, column), quarter(3, column)))
        .collect();
    let is_flat = (0..3).all(|column| quarter(3, column) <= quarter(1, column) * GROWTH);
    let work = format!("{minutes} minutes of changes and drift ({round} rounds), from the second quarter to the last");
    row(&work, figures.join(", "), "flat", is_flat);
}
