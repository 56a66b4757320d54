//! `generators`, `transformers` and `validators`: steps that are configured by documents of their own.

use super::build::Build;
use super::field_spec::FieldSpec;
use super::fields::Fields;
use super::generate::{self, Behavior};
use super::place::Place;
use super::provenance::Provenance;
use super::resource::{Resource, Resources};
use super::transform::{self, Affix, Namespace, Subjects};
use super::{images, replace};
use crate::yaml::{Diagnostic, Node, Origin, Result};

const GENERATORS: [&str; 4] =
    ["ConfigMapGenerator", "IAMPolicyGenerator", "SecretGenerator", "HelmChartInflationGenerator"];

type Transformer = fn(&mut Build<'_>, Fields<'_>, &Place, &mut Resources) -> Result<()>;

const TRANSFORMERS: &[(&str, Transformer)] = &[
    ("AnnotationsTransformer", |_, config, _, all| {
        transform::set_pairs(all, &config.pairs("annotations")?, &specs(config)?)
    }),
    ("HashTransformer", |_, _, _, all| {
        all.edit_all(|one| {
            if one.needs_hash {
                one.needs_hash = false;
                generate::add_hash(one)?;
            }
            Ok(())
        })
    }),
    ("ImageTagTransformer", |build, config, _, all| {
        images::apply(all, &[config.section("imageTag")?], &specs(config)?, &mut build.unmatched)
    }),
    ("LabelTransformer", |_, config, _, all| transform::set_pairs(all, &config.pairs("labels")?, &specs(config)?)),
    ("NamespaceTransformer", |build, config, _, all| namespace(config)?.apply(all, &build.schema)),
    ("PatchJson6902Transformer", |build, config, place, all| build.patch(config, place, all, true)),
    ("PatchStrategicMergeTransformer", |build, config, place, all| {
        let entries: Vec<_> = config.list("paths")?.into_iter().chain(config.get("patches")).collect();
        build.merge_patches(&entries, place, all)
    }),
    ("PatchTransformer", |build, config, place, all| build.patch(config, place, all, false)),
    ("PrefixSuffixTransformer", |_, config, _, all| affixes(config, all)),
    ("PrefixTransformer", |_, config, _, all| affixes(config, all)),
    ("ReplacementTransformer", |build, config, place, all| build.replacements(config, place, all)),
    ("ReplicaCountTransformer", |_, config, _, all| {
        transform::replicas(all, config.section("replica")?, &specs(config)?)
    }),
    ("SuffixTransformer", |_, config, _, all| affixes(config, all)),
    ("ValueAddTransformer", |_, config, place, all| transform::add_value(all, config, place)),
];

fn specs(config: Fields<'_>) -> Result<Vec<FieldSpec>> {
    FieldSpec::read_list(config, "fieldSpecs")
}

fn affixes(config: Fields<'_>, resources: &mut Resources) -> Result<()> {
    let specs = config.section("fieldSpecs").and_then(|_| specs(config))?;
    transform::affix(resources, Affix::Prefix, &config.text("prefix")?, &specs)?;
    transform::affix(resources, Affix::Suffix, &config.text("suffix")?, &specs)
}

fn namespace(config: Fields<'_>) -> Result<Namespace> {
    let metadata = config.section("metadata")?;
    let subjects = match config.text("setRoleBindingSubjects")?.as_str() {
        "" | "defaultOnly" => Subjects::NamedDefault,
        "allServiceAccounts" => Subjects::ServiceAccounts,
        "none" => Subjects::None,
        _ => return Err(config.error("`setRoleBindingSubjects` must be defaultOnly, allServiceAccounts or none")),
    };
    let name = Node::new(metadata.text("namespace")?, metadata.origin());
    Ok(Namespace { name, specs: specs(config)?, is_unset_only: config.flag("unsetOnly")?, subjects })
}

fn is_built_in(configuration: &Resource) -> bool {
    configuration.id.gvk.api_version() == "builtin"
}

fn unknown<'a>(configuration: &Resource, role: &str, known: impl IntoIterator<Item = &'a str>) -> Diagnostic {
    let kind = &configuration.id.gvk.kind;
    Diagnostic::error(format!("there is no built-in {role} {kind}")).at(&configuration.root.origin).suggest(kind, known)
}

impl Build<'_> {
    pub fn run_generator_plugins(
        &mut self,
        configurations: Vec<Resource>,
        place: &Place,
        resources: &mut Resources,
    ) -> Result<()> {
        for configuration in configurations {
            let config = Fields::lenient(&configuration.root);
            let behavior = Behavior::named(&config.text("behavior")?);
            let generated = match configuration.id.gvk.kind.as_str() {
                _ if !is_built_in(&configuration) => self.run_generator(&configuration, place)?,
                "ConfigMapGenerator" => vec![(self.generate("ConfigMap", config, None, place)?, behavior)],
                "SecretGenerator" => vec![(self.generate("Secret", config, None, place)?, behavior)],
                "IAMPolicyGenerator" => vec![(generate::workload_identity(config)?, Behavior::Create)],
                "HelmChartInflationGenerator" => {
                    self.chart(config, Some(config), place)?.into_iter().map(|one| (one, Behavior::Create)).collect()
                }
                _ => return Err(unknown(&configuration, "generator", GENERATORS)),
            };
            for (resource, behavior) in generated {
                generate::absorb(
                    resources,
                    Resource { source: Provenance::plugin(&configuration), ..resource },
                    behavior,
                )?;
            }
        }
        Ok(())
    }

    pub fn run_transformer_plugins(
        &mut self,
        configurations: Vec<Resource>,
        place: &Place,
        resources: &mut Resources,
    ) -> Result<()> {
        for configuration in configurations {
            self.transform(&configuration, place, resources)?;
            resources.report(&configuration.id.gvk.kind, &configuration.root.origin);
            self.provenance.record(resources, Provenance::plugin(&configuration))?;
        }
        Ok(())
    }

    /// `origin` is that of the kustomization.
    pub fn run_validators(
        &mut self,
        configurations: Vec<Resource>,
        origin: &Origin,
        place: &Place,
        resources: &mut Resources,
    ) -> Result<()> {
        for configuration in configurations {
            let content = |resources: &Resources| {
                let mut all: Vec<_> = resources.iter().map(|(_, resource)| resource.clone()).collect();
                for resource in &mut all {
                    // The one thing that a validator may add.
                    if let Some(labels) = resource.root.at_mut(&["metadata", "labels"]) {
                        labels.remove("validated-by");
                    }
                    resource.root.entry("metadata", origin).make_map().retain(|_, value| !value.is_blank());
                }
                all.into_iter().map(|resource| resource.root).collect::<Vec<_>>()
            };
            let before = content(resources);
            self.transform(&configuration, place, resources)?;
            if content(resources) != before {
                return Err(Diagnostic::error("a validator must not change the objects").at(&configuration.root.origin));
            }
        }
        Ok(())
    }

    fn transform(&mut self, configuration: &Resource, place: &Place, resources: &mut Resources) -> Result<()> {
        if !is_built_in(configuration) {
            return self.run_transformer(configuration, place, resources);
        }
        match TRANSFORMERS.iter().find(|(kind, _)| *kind == configuration.id.gvk.kind) {
            Some((_, run)) => run(self, Fields::lenient(&configuration.root), place, resources),
            None => Err(unknown(configuration, "transformer", TRANSFORMERS.iter().map(|(kind, _)| *kind))),
        }
    }

    /// Each entry of the owner's `replacements` is a replacement, or the `path` of a file with one or a list.
    pub fn replacements(&mut self, owner: Fields<'_>, place: &Place, resources: &mut Resources) -> Result<()> {
        for entry in owner.list("replacements")? {
            let Some(path) = entry.get("path") else {
                replace::apply(resources, entry, &mut self.unmatched)?;
                continue;
            };
            entry.only("path")?;
            let file = self.read_document(place, path)?;
            for replacement in file.as_seq().unwrap_or(std::slice::from_ref(&file)) {
                replace::apply(resources, Fields::lenient(replacement), &mut self.unmatched)?;
            }
        }
        Ok(())
    }
}
