//! The set-up that Haft's HTTP clients share.

use std::{net::IpAddr, time::Duration};

use reqwest::{ClientBuilder, Url, redirect};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A client for the origin of `url`. It trusts the system's certificates, takes a proxy from
/// the environment unless the host is this machine, and follows no redirects, which could carry
/// a key to another host.
pub fn client_for(url: &Url) -> ClientBuilder {
    let mut builder = ClientBuilder::new()
        .user_agent(concat!("haft/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirect::Policy::none());
    if is_loopback(url) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Loading the system's certificates takes longer than the rest of start-up together.
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

/// Whether the host is this machine.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
