//! Which servers the operator may contact for a release.
//!
//! A name is resolved once, here, and the connection goes to an address that was checked.

use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};

use ipnet::IpNet;

use super::address::Address;
use super::proxy;
use crate::yaml::{Diagnostic, Result};

/// The node's own services and the clouds' metadata, which trust whoever can reach them.
const LOCAL_NETWORKS: &[&str] = &[
    "0.0.0.0/8",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "224.0.0.0/3",
    "100.100.100.200/32",
    "168.63.129.16/32",
    "::/96",
    "fe80::/10",
    "ff00::/8",
    "fd00:ec2::/32",
    "fd20:ce::254/128",
];

/// Addresses that carry an IPv4 address in their last four bytes.
const NAT64: [u16; 6] = [0x64, 0xff9b, 0, 0, 0, 0];

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Sources")]
pub struct Guard {
    /// Fetch only from these hosts, such as github.com,*.example.com [default: any]
    #[arg(long, value_name = "HOSTS", value_delimiter = ',')]
    allow_hosts: Vec<String>,

    /// Fetch from these loopback or link-local networks too, such as 127.0.0.0/8
    #[arg(long, value_name = "NETWORKS", value_delimiter = ',')]
    allow_networks: Vec<IpNet>,

    /// Fetch Flux artifacts from these hosts, in the place of --allow-hosts
    #[arg(
        long,
        value_name = "HOSTS",
        value_delimiter = ',',
        default_value = "source-controller.flux-system.svc.cluster.local"
    )]
    flux_hosts: Vec<String>,

    /// Refuse remote sources without `verify`, and whatever else is remote and cannot be verified
    #[arg(long)]
    pub require_signatures: bool,

    #[arg(skip)]
    is_for_flux: bool,
}

impl Guard {
    pub(super) fn for_flux(&self) -> Self {
        Self { is_for_flux: true, ..self.clone() }
    }

    /// The addresses that may be connected to. There are none if only the proxy can resolve the name.
    pub(super) fn admit(&self, address: &Address) -> Result<Vec<IpAddr>> {
        self.check_name(&address.host)?;
        match (address.bare_host(), address.port()).to_socket_addrs() {
            Ok(found) => self.check_addresses(&address.host, found.map(|found| found.ip()).collect()),
            Err(_) if proxy::of(address).is_some() => Ok(Vec::new()),
            Err(error) => Err(Diagnostic::error(format!("cannot resolve {}: {error}", address.host))),
        }
    }

    /// The same for a host that is connected to directly. It blocks.
    pub fn resolve(&self, host: &str, port: u16) -> Result<Vec<IpAddr>> {
        let address = Address::web(&format!("https://{host}:{port}"))?;
        let found = self.admit(&address)?;
        if found.is_empty() { Err(Diagnostic::error(format!("cannot resolve {host}"))) } else { Ok(found) }
    }

    /// For a host behind a proxy, which may be alone in knowing the name. It blocks.
    pub fn admit_through_proxy(&self, host: &str, port: u16) -> Result<()> {
        let address = Address::web(&format!("https://{host}:{port}"))?;
        self.check_name(&address.host)?;
        let Ok(found) = (address.bare_host(), port).to_socket_addrs() else { return Ok(()) };
        self.check_addresses(host, found.map(|found| found.ip()).collect()).map(drop)
    }

    fn check_name(&self, host: &str) -> Result<()> {
        let (patterns, flag) =
            if self.is_for_flux { (&self.flux_hosts, "--flux-hosts") } else { (&self.allow_hosts, "--allow-hosts") };
        if patterns.is_empty() || is_among_hosts(host, patterns) {
            return Ok(());
        }
        Err(Diagnostic::error(format!("the host {host} is not allowed by the operator's {flag}")))
    }

    fn check_addresses(&self, host: &str, mut addresses: Vec<IpAddr>) -> Result<Vec<IpAddr>> {
        addresses.retain(|address| {
            let address = unwrapped(*address);
            let mut local = LOCAL_NETWORKS.iter().filter_map(|network| network.parse::<IpNet>().ok());
            self.allow_networks.iter().any(|network| network.contains(&address))
                || !local.any(|network| network.contains(&address))
        });
        if addresses.is_empty() {
            return Err(Diagnostic::error(format!("{host} is a loopback or link-local address, which is not allowed"))
                .help("the operator's admin can allow it with --allow-networks"));
        }
        Ok(addresses)
    }
}

fn unwrapped(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) if address.segments()[..6] == NAT64 => Ipv4Addr::from_bits(address.to_bits() as u32).into(),
        _ => address.to_canonical(),
    }
}

/// A pattern is a name, an address, or `*.` before a domain.
pub fn is_among_hosts(host: &str, patterns: &[String]) -> bool {
    let plain = |name: &str| name.trim().trim_end_matches('.').to_ascii_lowercase();
    let name = plain(host);
    patterns.iter().map(|pattern| plain(pattern)).any(|pattern| {
        let domain = pattern.strip_prefix('*').filter(|domain| domain.starts_with('.'));
        domain.map_or(name == pattern, |domain| name.ends_with(domain))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(guard: &Guard, address: &str) -> bool {
        guard.check_addresses("host", vec![address.parse().unwrap()]).is_ok()
    }

    #[test]
    fn local_addresses_are_refused_in_every_spelling_unless_allowed() {
        assert!(LOCAL_NETWORKS.iter().all(|network| network.parse::<IpNet>().is_ok()));
        let (strict, lenient) =
            (Guard::default(), Guard { allow_networks: vec!["127.0.0.0/8".parse().unwrap()], ..Guard::default() });
        for loopback in ["127.0.0.1", "127.8.8.8", "::ffff:127.0.0.1", "64:ff9b::7f00:1"] {
            assert!(!allows(&strict, loopback) && allows(&lenient, loopback), "{loopback}");
        }
        for local in ["0.0.0.0", "::", "::1", "169.254.169.254", "::ffff:169.254.169.254", "fe80::1", "fd00:ec2::254"] {
            assert!(!allows(&strict, local) && !allows(&lenient, local), "{local}");
        }
        for other in ["10.0.0.1", "192.0.2.1", "2001:db8::1", "fd12::1", "64:ff9b::c000:201"] {
            assert!(allows(&strict, other), "{other}");
        }
    }

    #[test]
    fn of_a_name_with_several_addresses_only_the_allowed_ones_are_used() {
        let [local, public] = ["127.0.0.1", "192.0.2.1"].map(|address| address.parse().unwrap());
        assert_eq!(Guard::default().check_addresses("host", vec![local, public]).unwrap(), [public]);
    }

    #[test]
    fn the_allow_list_matches_whole_names_and_subdomains() {
        let allow_hosts = vec!["GitHub.com".to_owned(), "*.example.com".to_owned()];
        let guard = Guard { allow_hosts, flux_hosts: vec!["flux".to_owned()], ..Guard::default() };
        for host in ["github.com", "github.com.", "a.example.com", "a.b.example.com"] {
            assert!(guard.check_name(host).is_ok() && guard.for_flux().check_name(host).is_err(), "{host}");
        }
        for host in ["notgithub.com", "github.com.example.org", "a.github.com", "example.com", "aexample.com", "flux"] {
            assert!(guard.check_name(host).is_err(), "{host}");
        }
        assert!(guard.for_flux().check_name("flux.").is_ok());
    }
}
