//! Choosing among the listeners that share a socket.

use super::trie::HostTrie;

/// The listeners of one socket by hostname, each as an `L`. A clone is free.
#[derive(Clone)]
pub struct Listeners<L>(HostTrie<L>);

/// Why no listener takes a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoListener {
    /// No listener covers the host: 404.
    UnknownHost,
    /// The host belongs to another listener than the one that the TLS handshake chose: 421.
    Misdirected,
}

impl<L: Clone> Listeners<L> {
    pub fn new(listeners: Vec<L>, hostname: impl Fn(&L) -> Option<&str>) -> Self {
        let mut all = Self::default();
        for listener in &listeners {
            all.set(hostname(listener), Some(listener.clone()));
        }
        all
    }

    /// Adds, replaces or removes the listener for a hostname.
    pub fn set(&mut self, hostname: Option<&str>, listener: Option<L>) {
        self.0.edit(hostname, |slot| *slot = listener);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The listener for `name`: the exact name, else the longest wildcard, else the one with no
    /// hostname.
    pub fn select(&self, name: &str) -> Option<&L> {
        self.0.find(name, Some)
    }

    /// The listener for an HTTP request. `server_name` is unset without TLS, and empty if the
    /// client sent none.
    pub fn for_request(&self, host: &str, server_name: Option<&str>) -> Result<&L, NoListener> {
        let listener = self.select(host).ok_or(NoListener::UnknownHost)?;
        let is_for = |name: &str| {
            name == host
                || self
                    .select(name)
                    .is_some_and(|other| std::ptr::eq(other, listener))
        };
        if !server_name.is_none_or(is_for) {
            return Err(NoListener::Misdirected);
        }
        Ok(listener)
    }
}

impl<L> Default for Listeners<L> {
    fn default() -> Self {
        Self(HostTrie::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listeners(hostnames: &[Option<&'static str>]) -> Listeners<Option<&'static str>> {
        Listeners::new(hostnames.to_vec(), |hostname| *hostname)
    }

    #[test]
    fn the_most_specific_listener_takes_a_name() {
        let all = listeners(&[None, Some("*.com"), Some("*.a.com"), Some("x.a.com")]);
        assert_eq!(all.select("X.a.com"), Some(&Some("x.a.com")));
        assert_eq!(all.select("y.x.a.com"), Some(&Some("*.a.com")));
        assert_eq!(all.select("a.com"), Some(&Some("*.com")));
        assert_eq!(all.select(".com"), Some(&None));
        assert_eq!(all.select(""), Some(&None));
    }

    #[test]
    fn a_host_of_another_listener_is_misdirected() {
        let all = listeners(&[Some("*.a.com"), Some("x.a.com")]);
        assert_eq!(
            all.for_request("z.a.com", Some("y.a.com")),
            Ok(&Some("*.a.com"))
        );
        assert_eq!(
            all.for_request("x.a.com", Some("y.a.com")),
            Err(NoListener::Misdirected)
        );
        assert_eq!(
            all.for_request("b.com", Some("y.a.com")),
            Err(NoListener::UnknownHost)
        );
    }
}
