//! The cluster tests: the real `trel operator` against a real kube-apiserver.
//!
//! Tests share one control plane unless they break it. Each has its own namespace and its own operator, which runs
//! with the rights that trel ships with. There is no node: a stand-in reports pods as ready or failed.

mod control_plane;
mod support;

mod tests {
    mod apply;
    mod approval;
    mod argo_hooks;
    mod causes;
    mod chaos;
    mod chart_definitions;
    mod chart_dependencies;
    mod chart_lookups;
    mod chart_schemas;
    mod chart_secrets;
    mod charts;
    mod checksums;
    #[cfg(target_os = "linux")]
    mod children;
    mod commands;
    mod delete_hooks;
    mod deletion;
    mod depends;
    mod drift;
    mod fleet;
    mod flux_fields;
    mod git_sources;
    mod health;
    mod health_rules;
    mod honesty;
    mod hooks;
    mod inputs;
    mod install;
    mod keeping;
    mod leaders;
    mod leftovers;
    mod logins;
    mod monitoring;
    mod notify;
    mod obstacles;
    mod outages;
    mod policies;
    mod prune;
    mod references;
    mod release;
    mod restarts;
    mod revisions;
    mod rights;
    mod schema;
    mod secrets;
    mod sets;
    mod shards;
    mod sharing;
    mod signatures;
    mod sops;
    mod sops_entries;
    mod sops_formats;
    mod sops_keys;
    mod sources;
    mod state;
    mod tenants;
    mod ui;
    mod upgrade;
}
