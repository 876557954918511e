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
        // Another crate may have turned these on, and compressing a stream holds it back.
        .no_gzip()
        .no_brotli()
        .no_deflate()
        .no_zstd()
        .redirect(redirect::Policy::none());
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    // Loading the system's certificates is slow, and fails where there are none.
    if url.scheme() == "http" && (is_loopback(url) || !has_proxy_over_tls()) {
        builder = builder.tls_certs_only([]);
    }
    builder
}

fn has_proxy_over_tls() -> bool {
    let mut proxies =
        ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"].into_iter().flat_map(std::env::var);
    proxies.any(|proxy| proxy.starts_with("https:"))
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
