//! Sources and bases from a git server, and links in fetched and local folders.

use serde_json::{Value, json};

use crate::support::{Project, Run, config_map, names, render};

fn from(mut git: Value, url: &str) -> Run {
    git["url"] = url.into();
    render(json!({"sources": [{"name": "app", "git": git, "path": "deploy"}]}), "")
}

#[test]
fn a_source_follows_a_branch_a_tag_or_a_commit() {
    let repository = Project::new(&[]);
    let commit = |name| {
        repository.write("deploy/a.yaml", config_map(name, "{}"));
        repository.commit()
    };
    let first = commit("first");
    commit("tagged");
    repository.git("tag --annotate --message=v1 v1");
    commit("branched");
    repository.git("branch v1");
    repository.git("update-ref refs/pull/1/head HEAD");
    commit("latest");
    let url = repository.serve();
    for (git, name) in [
        (json!({}), "latest"),
        (json!({"branch": "v1"}), "branched"),
        (json!({"tag": "v1"}), "tagged"),
        (json!({"commit": first}), "first"),
        (json!({"ref": "v1"}), "tagged"),
        (json!({"ref": "main"}), "latest"),
        (json!({"ref": "refs/pull/1/head"}), "branched"),
        (json!({"ref": first[..8]}), "first"),
    ] {
        assert_eq!(names(&from(git, &url).objects()), [name]);
    }
    from(json!({"branch": "nope"}), &url).fails(&["source `app`", "the branch `nope` does not exist"]);
    from(json!({"branch": "--upload-pack=false"}), &url).fails(&["does not exist"]);
    from(json!({"ref": "0123abcd"}), &url).fails(&["the reference `0123abcd` does not exist"]);
    from(json!({"branch": "*"}), &url).fails(&["not valid"]);
    from(json!({"commit": "0123456789".repeat(4)}), &url).fails(&["source `app`", "git failed"]);
}

#[test]
fn a_static_web_server_that_cannot_do_shallow_fetches_works() {
    let repository = Project::new(&[("deploy/a.yaml", &config_map("a", "{}"))]);
    repository.commit();
    repository.git("update-server-info");
    assert_eq!(names(&from(json!({"branch": "main"}), &format!("{}/.git", repository.serve_files())).objects()), ["a"]);
}

#[test]
fn links_work_inside_a_source_and_never_lead_out_of_it() {
    let outside = Project::new(&[("secret.yaml", &config_map("secret", "{}"))]);
    let absolute = outside.path("secret.yaml");
    let relative = format!("../../{}/secret.yaml", outside.path("").file_name().unwrap().display());
    for (target, error) in [
        ("../shared/b.yaml", None),
        (absolute.to_str().unwrap(), Some("leads out of its source")),
        (&relative, Some("leads out of its source")),
        ("link.yaml", Some("leads in a circle")),
        ("gone.yaml", Some("leads nowhere")),
    ] {
        let repository =
            Project::new(&[("deploy/a.yaml", &config_map("a", "{}")), ("shared/b.yaml", &config_map("b", "{}"))]);
        repository.link("deploy/link.yaml", target);
        repository.link("deploy/itself", ".");
        repository.commit();
        let source = json!({"name": "app", "inline": {}, "path": "deploy"});
        repository.write("r.yaml", crate::support::release(json!({"sources": [source]})));
        for run in [from(json!({}), &repository.serve()), repository.trel("render r.yaml --source app=. -o json")] {
            match error {
                None => assert_eq!(names(&run.objects()), ["a", "b"]),
                Some(error) => drop(run.fails(&["deploy/link.yaml", error])),
            }
        }
    }
}

#[test]
fn a_release_builds_a_kustomization_with_a_remote_base() {
    let repository =
        Project::new(&[("base/kustomization.yaml", "resources: [a.yaml]"), ("base/a.yaml", &config_map("a", "{}"))]);
    repository.commit();
    let kustomization = format!("namePrefix: my-\nresources: ['{}//base?ref=main']", repository.serve());
    let spec = json!({"sources": [{"name": "app", "inline": {"kustomization.yaml": kustomization}}]});
    assert_eq!(names(&render(spec, "").objects()), ["my-a"]);
}
