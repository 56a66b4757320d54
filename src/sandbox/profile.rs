//! What each program that trel runs is trusted with.

#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    /// The operator's `helm template`. It has no sockets.
    Helm,
    /// The same with TCP, to the port on which the operator answers its lookups.
    HelmWithPort(u16),
    /// The operator's git, with the ssh that it starts.
    Git,
    /// `helm template` at the command line. It has the network, since a chart's schema can name an address.
    PersonalHelm,
    /// A program that acts as the person at the command line: their git, a credential helper or a plugin. It has no
    /// filter, which would stop whatever needs setuid or namespaces, such as sudo, a snap or a rootless container.
    Personal,
}

impl Profile {
    /// Whether it may use the terminal, to ask for a password.
    pub(super) fn is_personal(self) -> bool {
        matches!(self, Self::PersonalHelm | Self::Personal)
    }
}
