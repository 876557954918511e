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

/// A URL or a template of one without its user, password and query, which may hold a key.
pub fn without_credentials(url: &str) -> String {
    let url = url.split('?').next().unwrap_or_default();
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let host =
        rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host..])
}
