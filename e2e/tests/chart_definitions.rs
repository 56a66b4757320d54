//! The definitions in a chart's `crds/`.

use crate::support::*;

fn install(world: &World, name: &str, versions: &[&str], crds: Option<&str>) {
    let mut source = chart(&[("a.yaml", &config("{{ .Release.Name }}", "1"))]);
    source["inline"]["crds/widgets.yaml"] = widget_definition(versions).into();
    source["inline"]["crds/copy.yaml"] = widget_definition(versions).into();
    json_patch::merge(&mut source, &json!({"crds": crds}));
    world.release_spec(name, json!({"sources": [source]}));
    world.until_ready(name);
}

fn versions(world: &World) -> usize {
    world.field(WIDGETS, "/spec/versions").as_array().unwrap().len()
}

#[test]
fn definitions_are_skipped_created_or_upgraded_as_the_source_says() {
    let world = World::new();
    install(&world, "app", &["v1"], Some("Skip"));
    assert!(!world.exists(WIDGETS));
    install(&world, "app", &["v1"], Some("Create"));
    install(&world, "app", &["v1", "v2"], Some("Create"));
    assert_eq!(versions(&world), 1);
    install(&world, "app", &["v1", "v2"], None);
    assert_eq!(versions(&world), 2);
}

#[test]
fn one_chart_installs_twice_and_an_older_copy_only_warns() {
    let world = World::new();
    install(&world, "first", &["v1", "v2"], None);
    install(&world, "second", &["v1", "v2"], None);
    assert_eq!(world.events("DefinitionDiffers"), [""; 0]);
    install(&world, "second", &["v1"], None);
    world.until_event("DefinitionDiffers", &["the release $NS/first"]);
    world.delete("TemplateRelease/second");
    world.until_gone("TemplateRelease/second");
    assert_eq!(versions(&world), 2);
}

#[test]
fn a_definition_that_someone_else_comes_to_manage_is_left_to_them_until_it_is_handed_over() {
    let world = World::new();
    install(&world, "app", &["v1"], None);
    let newer: Value = widget_definition(&["v1", "v2", "v3"]).parse().unwrap();
    world.patch_as("platform", WIDGETS, json!({"spec": {"versions": newer["spec"]["versions"]}}));
    world.until_event("Moved", &["platform"]);
    install(&world, "app", &["v1", "v2"], None);
    world.until_event("DefinitionDiffers", &["platform", "trel.dev/move-to: $NS/app"]);
    assert_eq!(versions(&world), 3);

    world.annotate(WIDGETS, "trel.dev/move-to", &world.text("$NS/app"));
    install(&world, "app", &["v1", "v4"], None);
    assert_eq!(versions(&world), 2);
}
