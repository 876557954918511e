//! `[serve]`: who may use the tools over HTTP.

use haft::Caller;
use haft_mcp::Access;

use crate::{Error, error::Result};
use crate::{Project, environment::shown, fault::At};

/// Holds a token for the caller that the command line describes.
const TOKEN_VARIABLE: &str = "HAFT_TOKEN";

impl Project {
    /// What `[serve]` tells an MCP client.
    pub fn instructions(&self) -> Result<Option<String>> {
        self.serve.instructions.as_ref().map(shown).transpose().map_err(|fault| self.explain(fault))
    }

    /// Who may call over HTTP. `own` is the caller of `HAFT_TOKEN`, or of all if there is `no_auth`.
    pub fn access(&mut self, own: &Caller, no_auth: bool) -> Result<Access> {
        let mut access = Access::default();
        for host in &self.serve.hosts {
            access = access.host(host);
        }
        for origin in &self.serve.origins {
            access = access.origin(origin);
        }
        if no_auth {
            return Ok(access.without_token(own.clone()));
        }
        for (id, declared) in &self.serve.callers {
            let caller = Caller { id: Some(id.clone()), roles: declared.roles.clone() };
            self.check_names(&caller, &[])?;
            let token = self.environment.expand(declared.token.get_ref()).at(&declared.token);
            let token = token.map_err(|fault| self.explain(fault))?;
            self.environment.conceal(&format!("the token of {id}"), &token);
            // Without the line, which may hold the token.
            access = access
                .token(&token, caller)
                .map_err(|error| Error::invalid(format!("[serve.callers.{id}]: {error}")))?;
        }
        match self.environment.read(TOKEN_VARIABLE) {
            Some(token) => access.token(&token, own.clone()).map_err(Error::invalid),
            None if self.serve.callers.is_empty() => Err(Error::invalid(format!(
                "HTTP needs a bearer token: set {TOKEN_VARIABLE}, give `[serve.callers.NAME]` a `token` in the manifest, or pass --no-auth"
            ))),
            None if *own != Caller::default() => Err(Error::invalid(format!(
                "--user and --role describe the caller of {TOKEN_VARIABLE} or --no-auth; the manifest's callers have their own `roles`"
            ))),
            None => Ok(access),
        }
    }
}
