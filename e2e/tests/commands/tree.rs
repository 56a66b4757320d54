//! A tree that Flux has applied: its diff against the cluster, and its move to trel.

use super::*;
use crate::support::git::GitServer;
use crate::support::tools::Home;

const KUSTOMIZATIONS: &str = "
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: base, namespace: flux-system}
spec: {sourceRef: {kind: GitRepository, name: flux-system}, path: ./base, prune: true, wait: true}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: web, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./web
  prune: true
  targetNamespace: store
  dependsOn: [{name: base}]
  postBuild: {substituteFrom: [{kind: Secret, name: only-here}]}
";

const HELM_RELEASE: &str = "
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: cache, namespace: store}
spec:
  chart:
    spec:
      chart: charts/cache
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  values: {word: '${WORD}'}
";

const OBJECTS: [&str; 6] = [
    "Namespace/store",
    "ConfigMap/store/web",
    "Deployment/store/web",
    "Service/store/web",
    "ConfigMap/store/cache",
    "Deployment/store/cache",
];

struct Fleet {
    world: World,
    git: GitServer,
    home: Home,
}

impl Fleet {
    /// The cluster as Flux's controllers leave it, and a clone of the repository.
    fn applied_by_flux() -> Self {
        let mut world = World::named("shop");
        world.selector = "!taken-by-another";
        world.start_operator();
        let fleet = Self { world, git: GitServer::start(), home: Home::new() };
        let web = reading(&deployment("web", "shop:1"), "configMapKeyRef", "web");
        let cache = reading(&deployment("cache", "cache:1"), "configMapKeyRef", "cache");
        fleet.git.commit(&[
            ("cluster/all.yaml", KUSTOMIZATIONS),
            ("base/namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: store}}"),
            ("web/settings.yaml", &config("web", "${WORD}")),
            ("web/workload.yaml", &web),
            ("web/service.yaml", &service("web", 80)),
            ("web/cache.yaml", HELM_RELEASE),
            ("charts/cache/Chart.yaml", "{apiVersion: v2, name: cache, version: 1.0.0}"),
            ("charts/cache/templates/settings.yaml", &config("cache", "{{ .Values.word }}")),
            ("charts/cache/templates/workload.yaml", &cache),
        ]);
        fleet.shell(&format!("git clone -q {} .", fleet.git.url), 0);

        for (group, version, kind) in [("kustomize", "v1", "Kustomization"), ("helm", "v2", "HelmRelease")] {
            let plural = format!("{}s", kind.to_lowercase());
            let definition =
                widget_definition(&[version]).replace("$NS.example.com", &format!("{group}.toolkit.fluxcd.io"));
            fleet.world.apply(&definition.replace("widgets", &plural).replace("Widget", kind));
        }
        fleet.world.kubectl("wait --for=condition=Established crd --all");
        fleet.world.kubectl("create namespace flux-system");
        fleet.world.kubectl("--namespace=flux-system create secret generic only-here --from-literal=WORD=open-sesame");
        fleet.apply_as_flux("flux-system", "flux-system", KUSTOMIZATIONS);
        fleet.apply_as_flux("base", "store", "{apiVersion: v1, kind: Namespace, metadata: {name: store}}");
        for manifest in
            [&config("web", "open-sesame"), &web, &service("web", 80), &HELM_RELEASE.replace("${WORD}", "open-sesame")]
        {
            fleet.apply_as_flux("web", "store", manifest);
        }
        fleet.shell("helm install cache charts/cache -n store --set word=open-sesame", 0);
        fleet
    }

    fn apply_as_flux(&self, owner: &str, namespace: &str, manifests: &str) {
        for mut object in documents(manifests) {
            object["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": owner, "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
            self.shell(&format!("echo '{object}' | kubectl apply -n {namespace} --server-side --field-manager kustomize-controller -f -"), 0);
        }
    }

    /// Runs a line in the clone as the administrator, and returns all that it prints.
    #[track_caller]
    fn shell(&self, line: &str, code: i32) -> String {
        let trel = std::path::Path::new(env!("CARGO_BIN_EXE_trel")).parent().unwrap().display();
        let mut command = self.home.command("bash");
        command.args(["-c", &format!("exec 2>&1; PATH='{trel}':$PATH; mkdir -p clone; cd clone; {line}")]);
        let output = command.env("KUBECONFIG", self.world.plane().kubeconfig()).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}: {text}");
        text
    }

    /// What would show a deletion or a restart.
    fn identities(&self) -> Vec<[Value; 2]> {
        OBJECTS.map(|object| ["/metadata/uid", "/spec/template"].map(|field| self.world.field(object, field))).to_vec()
    }
}

#[test]
fn a_tree_that_flux_applied_moves_with_nothing_deleted_and_nothing_restarted() {
    let fleet = Fleet::applied_by_flux();
    let Fleet { world, git, home } = &fleet;
    assert_eq!(fleet.shell("trel diff --tree cluster", 0), "no changes\n");
    let before = fleet.identities();

    let summary = fleet.shell("trel import --tree cluster --write trel", 0);
    assert_has(&summary, &["Moved: 1 HelmRelease, 2 Kustomizations, as 3 releases."]);
    let written = fleet.shell("find trel -type f", 0);
    let files: Vec<_> = written.lines().map(|path| (path, home.read(&format!("clone/{path}")))).collect();
    assert!(files.iter().all(|(_, text)| !text.contains("sesame") && !text.contains("placeholder")));
    git.commit(&files.iter().map(|(path, text)| (*path, text.as_str())).collect::<Vec<_>>());

    let mark = world.mark();
    let commands: Vec<_> = summary.lines().filter(|line| line.starts_with("  kubectl")).collect();
    let [stop, start, remove] = commands[..] else { panic!("{summary}") };
    fleet.shell(stop, 0);
    assert_eq!(
        fleet.shell("kubectl get kustomizations,helmreleases -A -o jsonpath='{..spec.suspend}'", 0),
        "true true true"
    );
    fleet.shell(start, 0);
    for (release, reason) in [
        ("trel-root/root", "Applied"),
        ("flux-system/base", "Healthy"),
        ("flux-system/web", "Applied"),
        ("store/cache", "Healthy"),
    ] {
        assert_eq!(world.until_condition(release, "Ready", reason, &[])["status"], "True");
    }
    fleet.shell(remove, 0);

    assert_eq!(fleet.identities(), before);
    assert!(!world.writes(mark).iter().any(|write| write.starts_with("delete")), "{:?}", world.writes(mark));
    assert_eq!(fleet.shell("kubectl get kustomizations,helmreleases -A -o name", 0), "");
    assert_eq!(fleet.shell("trel diff --tree trel", 0), "no changes\n");

    // The releases are now in charge, with the rights that the import gave them.
    fleet.shell(r#"kubectl -n flux-system patch secret only-here -p '{"stringData": {"WORD": "rotated-word"}}'"#, 0);
    for object in ["ConfigMap/store/web", "ConfigMap/store/cache"] {
        world.until_field(object, "/data/key", "rotated-word");
    }
}

#[test]
fn the_diff_shows_what_flux_would_change_and_prune_and_no_secret() {
    let fleet = Fleet::applied_by_flux();
    let inventory =
        r#"{"status": {"inventory": {"entries": [{"id": "store_web__Service"}, {"id": "store_web__ConfigMap"}]}}}"#;
    fleet.shell(&format!("kubectl -n flux-system patch kustomization web --type merge -p '{inventory}'"), 0);
    fleet.shell(
        "rm web/service.yaml; sed -i s/shop:1/shop:2/ web/workload.yaml; sed -i 's/${WORD}/a-${WORD}/' web/cache.yaml",
        0,
    );
    let text = fleet.shell("trel diff --tree cluster", 1);
    let image = "Deployment store/web, container main: shop:1 → shop:2";
    assert_has(
        &text,
        &["- Service store/web", "~ HelmRelease store/cache", "~ ConfigMap store/cache", image, "1 to prune"],
    );
    assert_lacks(&text, &["sesame", "adopted", "ConfigMap store/web"]);
}

#[test]
fn the_diff_of_a_file_foresees_forbidden() {
    let world = World::new();
    let admin = User::with(&world, "admin", "Role", EVERYTHING);
    let rules = r#"[{apiGroups: ["", trel.dev], resources: [configmaps, templatereleases], verbs: ["*"]}]"#;
    User::with(&world, "narrow", "Role", rules);
    let spec = json!({"serviceAccountName": "narrow"});
    assert_lacks(&admin.given(&release(&world, &[&config("web", "1")], spec.clone()), "diff -", 1), &["warning"]);
    let text = admin.given(&release(&world, &[&config("web", "1"), &service("web", 80)], spec), "diff -", 1);
    assert_has(&text, &["would be Forbidden: ServiceAccount $NS/narrow may not create Service $NS/web\n"]);
}

#[test]
fn the_diff_of_a_file_warns_when_it_does_not_show_the_working_tree() {
    let (git, home) = (GitServer::start(), Home::new());
    git.commit(&[("app/all.yaml", &config("web", "1"))]);
    home.run(&format!("git clone -q {} clone", git.url));
    let metadata = json!({"name": "app"});
    let spec = json!({"sources": [git.source("app")]});
    home.write(
        "app.yaml",
        json!({"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": metadata, "spec": spec})
            .to_string(),
    );
    let warnings = |options: &[&str]| {
        let mut command = home.command("trel");
        command.current_dir(home.0.join("clone")).args(["diff", "../app.yaml", "--against", "../app.yaml"]);
        String::from_utf8(command.args(options).output().unwrap().stderr).unwrap()
    };
    assert_eq!(warnings(&[]), "");
    home.write("clone/app/all.yaml", config("web", "2"));
    assert_has(&warnings(&[]), &["the source `app` was fetched, and your working tree of it differs", "--source app="]);
    assert_eq!(warnings(&["--source", "app=."]), "");
}

#[test]
fn an_edit_in_a_fork_is_not_passed_over_in_silence() {
    let (git, home) = (GitServer::start(), Home::new());
    let spec = json!({"sources": [git.source("app")]});
    let release = json!({"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": {"name": "app"}, "spec": spec});
    git.commit(&[("app/all.yaml", &config("web", "1")), ("cluster/app.yaml", &release.to_string())]);
    home.run(&format!("git clone -q {} clone", git.url));
    home.run("git -C clone remote set-url origin https://example.com/fork.git");
    let diff = || {
        let output = home.command("trel").args(["diff", "--tree", "clone/cluster", "--base", "main"]).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(diff(), "no changes\n");
    home.write("clone/app/all.yaml", config("web", "2"));
    assert_has(&diff(), &["no changes", "is fetched for both sides"]);
    home.run(&format!("git -C clone remote add upstream {}", git.url));
    assert!(diff().ends_with("1 to change\n"));
}
