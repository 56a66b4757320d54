//! What a render may show of secrets: to a reviewer who has none, and to a tenant.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::{Value, json};

use super::*;
use crate::engine::{Offline, PLACEHOLDER_ANNOTATION, Rendered, Review};
use crate::fetch::guard::Guard;

/// Every Secret is a stand-in.
struct StandIns;

impl Objects for StandIns {
    async fn config_map(&self, _: &str, _: &str) -> Result<Option<ConfigMap>> {
        Ok(None)
    }

    async fn secret(&self, _: &str, _: &str) -> Result<Option<Secret>> {
        Ok(serde_json::from_value(json!({"metadata": {"annotations": {PLACEHOLDER_ANNOTATION: ""}}})).ok())
    }

    async fn flux(&self, _: &str, _: &str, _: &str) -> Result<Option<Value>> {
        Ok(None)
    }
}

async fn render(spec: &Value, fetcher: &Fetcher, review: Option<Review>) -> Result<Rendered> {
    let release = TemplateRelease::new("shop", serde_json::from_value(spec.clone()).unwrap());
    let resolved = resolve(&release, &StandIns, fetcher, &Key::offline()).await?;
    let files = resolved.files(fetcher, Limits::default(), &BTreeMap::new()).await?;
    let input = Input { review, ..resolved.input };
    engine::render(&input, &files, &Offline, &input)
}

fn object(rendered: &Rendered, index: usize) -> Value {
    rendered.objects[index].json.parse().unwrap()
}

fn sealed(data: &str, kind: &str) -> String {
    format!("ENC[AES256_GCM,data:{data},iv:{}=,tag:{}==,type:{kind}]", "A".repeat(43), "A".repeat(22))
}

#[tokio::test]
async fn what_no_key_opens_becomes_placeholders() {
    let file = |mut content: Value| {
        content["sops"] = json!({"mac": sealed("AA", "str"), "age": [{"recipient": "age1", "enc": "x"}]});
        content.to_string()
    };
    let secret = |name: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
    let mut whole = secret("whole");
    whole["data"] = json!({"DB_Password": sealed("AA", "str")});
    whole["stringData"] = json!({"DB_Password": sealed("AB", "str")});
    let mut holder = secret("holder");
    holder["stringData"] = json!({"a.json": file(json!({"token": sealed("AA", "str"), "user": "me"}))});
    let template = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n\
        values: #@ data.values";
    let values = file(json!({"port": sealed("AA", "int"), "flags": [sealed("AA", "comment"), sealed("AA", "bool")]}));
    let files = json!({"a.yaml": file(whole), "b.yaml": holder.to_string(), "c.yaml": template, "values.txt": values});
    let mut spec = json!({
        "sources": [{"name": "app", "inline": files}],
        "valuesFrom": [{"file": {"source": "app", "path": "values.txt"}}],
    });
    let fetcher = Fetcher::personal();
    assert!(render(&spec, &fetcher, None).await.is_err());
    for opens_files in [false, true] {
        let rendered = render(&spec, &fetcher, Some(Review { opens_files })).await.unwrap();
        let whole = object(&rendered, 0);
        let encoded = BASE64_STANDARD.decode(whole["data"]["DB_Password"].as_str().unwrap()).unwrap();
        let texts = [str::from_utf8(&encoded).unwrap(), whole["stringData"]["DB_Password"].as_str().unwrap()];
        for text in texts {
            assert_eq!(text.strip_prefix("trel-placeholder-db-password-").map(str::len), Some(8));
            assert_eq!(rendered.secrets.masker()(text), text);
        }
        assert!(texts[0] != texts[1] && whole["sops"].is_null());
        assert!(rendered.objects[1].json.contains("trel-placeholder-token-"));
        assert_eq!(object(&rendered, 2)["values"], json!({"port": 0, "flags": [false]}));
        spec["decryption"] = json!({"secretName": "keys"});
    }
}

#[tokio::test]
async fn a_stand_in_gives_placeholders_and_only_at_the_command_line() {
    let template = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${APP}\n\
        text: ${SECRET_DOMAIN} ${OTHER:=default}\nvalues: #@ data.values\n---\n\
        {apiVersion: v1, kind: ConfigMap, metadata: {name: '${APP}-inline'}}";
    let mut spec = json!({
        "sources": [{"name": "app", "inline": {"a.yaml": template}}],
        "valuesFrom": [{"secret": {"name": "a"}}, {"secret": {"name": "a", "key": "API_KEY"}, "helmSet": "key"}],
        "overlays": [{"substitute": {"from": [{"secret": {"name": "a"}}], "values": {"APP": "web"}}}],
    });
    let rendered = render(&spec, &Fetcher::personal(), Some(Review::default())).await.unwrap();
    assert_eq!(object(&rendered, 0)["text"], "trel-placeholder-secret-domain default");
    assert_eq!(object(&rendered, 0)["values"], json!({"key": "trel-placeholder-api-key"}));
    assert!(rendered.warnings.iter().all(|warning| warning.message().contains("is no field")));
    let [(id, before)] = &rendered.unsubstituted[..] else { panic!("only one object reads the Secret") };
    assert!(id.name == "web" && before.contains("${APP}"));

    spec["valuesFrom"] = json!([]);
    let rendered = render(&spec, &Fetcher::guarded(Guard::default()), None).await.unwrap();
    assert_eq!(object(&rendered, 0)["text"], "default");
    assert!(rendered.unsubstituted.is_empty());
}

#[tokio::test]
async fn a_tenants_override_cannot_name_a_variable() {
    let template = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n\
        data: #@ data.values";
    let spec = json!({
        "sources": [{"name": "app", "inline": {"a.yaml": template}}],
        "overlays": [{"substitute": {"from": [{"secret": {"name": "a"}}]}}],
    });
    let release = TemplateRelease::new("shop", serde_json::from_value(spec).unwrap());
    let fetcher = Fetcher::personal();
    let resolved = resolve(&release, &StandIns, &fetcher, &Key::offline()).await.unwrap();
    let files = resolved.files(&fetcher, Limits::default(), &BTreeMap::new()).await.unwrap();
    for (text, is_allowed) in [("word: plain", true), (r#"word: "\x24{PASSWORD}""#, false)] {
        let layer = engine::Values { bytes: text.into(), only: Some(vec!["word".into()]), ..Default::default() };
        let input = Input { values: vec![layer], ..resolved.input.clone() };
        assert_eq!(engine::render(&input, &files, &Offline, &input).is_ok(), is_allowed, "{text}");
    }
}
