//! `trel import helm/NAME`, and the diff and the apply of what it writes, after the real helm.

use super::*;
use crate::support::tools::{Home, run};
use crate::support::web::{WebServer, files};

const WEB: &str = "Deployment/web";

/// The chart `shop` in `chart/`, with what the server does not store as it is written, and two mounts of one name.
fn home_with_chart() -> Home {
    let mounts =
        ["one", "two"].map(|path| json!({"name": "scratch", "mountPath": format!("/{path}"), "subPath": path}));
    let container = json!({"volumeMounts": mounts, "env": [], "resources": {"limits": {"cpu": 0.5}}});
    let web = with_container(&crate::support::reading(&deployment("web", "web:1"), &["db"]), container);
    let pod = json!({"hostNetwork": false, "volumes": [{"name": "scratch", "emptyDir": {}}]});
    let home = Home::new();
    home.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    home.write("chart/values.yaml", "{word: default, spare: default, auth: {password: ''}}");
    home.write("chart/motd", "one\r\ntwo \r\n");
    home.write("chart/templates/web.yaml", with(&web, json!({"spec": {"template": {"spec": pod}}})));
    let settings = "{{ .Release.Name }} {{ .Values.word }} {{ .Values.spare }} {{ .Files.Get `motd` | b64enc }}";
    home.write("chart/templates/settings.yaml", config("settings", settings));
    let count = config("count", "{{ .Release.Revision }}");
    home.write("chart/templates/count.yaml", format!("{{{{ if .Values.counts }}}}\n{count}\n{{{{ end }}}}"));
    let data = json!({"given": "{{ .Values.auth.password | b64enc }}", "random": "{{ randAlphaNum 20 | b64enc }}"});
    home.write("chart/templates/db.yaml", with(&secret("db", Value::Null), json!({"stringData": null, "data": data})));
    home
}

#[track_caller]
fn helm(user: &User<'_>, home: &Home, arguments: &str) {
    run(home.command("helm").env("KUBECONFIG", &user.kubeconfig), arguments);
}

/// The objects that it prints, and its warnings.
#[track_caller]
fn import(user: &User<'_>, arguments: &str) -> (Vec<Value>, String) {
    let printed = user.trel(&format!("import {arguments}"), 0);
    let end = printed.find("warning: ").or(printed.find("1 release, with")).unwrap();
    (documents(&user.world.text(&printed[..end])), printed[end..].to_owned())
}

/// As the release of this test's operator.
fn adopting(world: &World, mut objects: Vec<Value>) -> Value {
    let release = objects.last_mut().unwrap();
    release["metadata"]["labels"] = json!({"test": world.namespace});
    release["spec"]["serviceAccountName"] = "deployer".into();
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

fn apply(world: &World, list: &Value) {
    for object in list["items"].as_array().unwrap() {
        world.try_apply(object).unwrap();
    }
}

/// The lines of a diff that add or remove anything but helm's own marks.
fn changed_lines(diff: &str) -> Vec<String> {
    let changed = diff.lines().filter(|line| line.starts_with("  +") || line.starts_with("  -"));
    let marks = ["  annotations:", "  labels:", "meta.helm.sh/", "managed-by: Helm"];
    let changed = changed.filter(|line| !marks.iter().any(|mark| line.contains(mark)));
    changed.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn what_import_writes_takes_over_with_no_change_and_the_diff_says_so() {
    let (world, home) = (World::new(), home_with_chart());
    let user = User::tenant(&world);
    helm(&user, &home, "install cart chart --set word=old");
    helm(&user, &home, "upgrade cart chart --set word=new,spare=null,auth.password=rose-petal");
    let content = || {
        [(WEB, "/spec"), ("Secret/db", "/data"), ("ConfigMap/settings", "/data")].map(|(of, at)| world.field(of, at))
    };
    let before = content();

    let (objects, warnings) = import(&user, "helm/cart");
    assert_has(&warnings, &["holds the chart's files", "cart-trel-values in plain text, with auth.password", "a null"]);
    assert_eq!(objects[1]["spec"]["values"], json!({"word": "new", "spare": null}));
    assert_lacks(&format!("{}{warnings}", objects[1]), &["rose-petal"]);
    let list = adopting(&world, objects);
    let diff = user.given(&list, "diff -", 1);
    assert_has(&diff, &["Deployment $NS/web (adopted)"]);
    assert_lacks(&diff, &["restarts", "rose-petal"]);
    assert_eq!(changed_lines(&diff), [""; 0], "{diff}");

    apply(&world, &list);
    world.until_revision("cart", 1);
    assert_eq!(content(), before);
    assert_eq!(world.field(WEB, "/metadata/annotations/meta.helm.sh~1release-name"), Value::Null);
    user.given(&list, "diff -", 0);

    // The takeover was helm's third revision.
    world.edit("TemplateRelease/cart", json!({"spec": {"values": {"counts": true}}}));
    world.until_field("ConfigMap/count", "/data/key", "4");
}

#[test]
fn who_may_only_read_sees_no_restart_after_a_helm_that_owns_the_defaults() {
    let (world, home) = (World::new(), home_with_chart());
    home.write("chart/templates/service.yaml", service("web", 80));
    // As Helm 3 writes.
    helm(&User::tenant(&world), &home, "install cart chart --server-side=false");
    let reader = User::with(&world, "reader", "Role", r#"[{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]"#);
    let diff = reader.given(&adopting(&world, import(&reader, "helm/cart").0), "diff -", 1);
    assert_has(&diff, &["you may not ask for a dry run", "Deployment $NS/web (adopted)"]);
    assert_eq!(changed_lines(&diff), [""; 0], "{diff}");
}

#[test]
fn the_diff_of_an_adoption_shows_the_fields_that_the_apply_then_removes() {
    let (world, home) = (World::new(), home_with_chart());
    let user = User::tenant(&world);
    let original = home.read("chart/templates/web.yaml");
    let extra = json!({"spec": {"revisionHistoryLimit": 3, "template": {"spec": {"hostname": "old"}}}});
    home.write("chart/templates/web.yaml", with(&original, extra));
    helm(&user, &home, "install cart chart");
    home.write("chart/templates/web.yaml", original.replace("/two", "/three"));

    let (objects, warnings) = import(&user, &format!("helm/cart --folder {}", home.0.join("chart").display()));
    assert_has(&warnings, &["differs from the one that helm installed, in templates/web.yaml"]);
    let list = adopting(&world, objects);
    let diff = user.given(&list, "diff -", 1);
    assert_has(&diff, &["Deployment $NS/web restarts"]);
    let mut lines = changed_lines(&diff);
    lines.sort();
    let expected = [
        "+ - mountPath: /three",
        "+ revisionHistoryLimit: 10",
        "- - mountPath: /two",
        "- hostname: old",
        "- revisionHistoryLimit: 3",
    ];
    assert_eq!(lines, expected, "{diff}");

    let mut expected = world.field(WEB, "/spec");
    expected["revisionHistoryLimit"] = 10.into();
    expected["template"]["spec"].as_object_mut().unwrap().remove("hostname");
    expected["template"]["spec"]["containers"][0]["volumeMounts"][1]["mountPath"] = "/three".into();
    apply(&world, &list);
    world.until_ready("cart");
    assert_eq!(world.field(WEB, "/spec"), expected);
}

#[test]
fn import_checks_a_repository_and_says_what_is_wrong_with_a_record() {
    let (world, home) = (World::new(), home_with_chart());
    let user = User::tenant(&world);
    home.write("chart/charts/part/Chart.yaml", "{apiVersion: v2, name: part, version: 1.0.0}");
    home.write("chart/charts/part/templates/a.yaml", config("part", "1"));
    helm(&user, &home, "install cart chart --set word=first");
    let (objects, warnings) = import(&user, "helm/cart -n $NS");
    assert_has(&warnings, &["lacks the chart's subcharts", "--repository"]);
    assert_eq!(objects[0]["spec"]["sources"][0]["chart"]["repository"], "https://repository.invalid");

    home.run("helm package chart --destination site/right");
    home.run("helm package chart --destination site/other --version 2.0.0");
    home.run("helm repo index site/right");
    home.run("helm repo index site/other");
    let server = WebServer::http(files(home.0.join("site")));
    let from = |folder: &str| format!("helm/cart --repository {}/{folder}", server.url);
    let (objects, warnings) = import(&user, &from("right"));
    assert_has(&warnings, &["with 0 warnings"]);
    let chart = json!({"repository": format!("{}/right", server.url), "name": "shop", "version": "1.0.0"});
    assert_eq!(objects[0]["spec"]["sources"], json!([{"name": "app", "releaseName": "cart", "chart": chart}]));
    assert_has(&user.trel(&format!("import {}", from("other")), 1), &["no version matches `1.0.0`"]);

    assert_has(&user.trel("import helm/carts", 1), &["no such release in the namespace $NS", "did you mean `cart`"]);
    assert_has(&user.trel("import helm/cart -n default", 1), &["forbidden", "list and get secrets"]);
    let mut failing = home.command("helm");
    home.write("chart/templates/bad.yaml", config("Not-A-Name", "1"));
    failing.env("KUBECONFIG", &user.kubeconfig).args(["upgrade", "cart", "chart", "--set=word=second"]);
    assert!(!failing.output().unwrap().status.success());
    let (objects, warnings) = import(&user, "helm/cart");
    assert_has(&warnings, &["revision 2 failed"]);
    assert_eq!(objects[0]["spec"]["values"]["word"], "first");
    let labels = json!({"metadata": {"labels": {"status": "pending-upgrade"}}});
    world.edit("Secret/sh.helm.release.v1.cart.v2", labels);
    assert_has(&user.trel("import helm/cart", 1), &["revision 2 is pending-upgrade"]);
    assert_eq!(import(&user, "helm/cart --revision 2").0[0]["spec"]["values"]["word"], "second");
}
