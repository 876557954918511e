//! Why a server cannot be used or offered.

/// Why an MCP server could not be reached or started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another program's server did not start, answer or list its tools.
    #[error("the MCP server `{server}` is not available: {reason}")]
    Unavailable {
        /// The server's name.
        server: String,
        /// What went wrong, with the end of its standard error.
        reason: String,
    },
    /// An address, header or token cannot be used.
    #[error("{0}")]
    Setting(String),
    /// Haft's own server failed.
    #[error("cannot serve: {0}")]
    Serving(String),
}
