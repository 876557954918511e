//! Sending mail over SMTP.

use std::{io, sync::Arc};

use globset::{GlobBuilder, GlobSet};
use haft::{Effect, Output, Tool, ToolError, text::quoted};
use lettre::{
    Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{Mailbox, header::ContentType},
};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Error;

/// A tool that sends plain-text mail to allowed recipients. It is always destructive.
#[derive(Clone)]
#[must_use]
pub struct Email {
    server: String,
    from: String,
    allow: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Letter {
    /// The recipients' addresses, without names.
    #[schemars(length(min = 1, max = 50))]
    to: Vec<String>,
    /// One line.
    #[schemars(length(max = 500))]
    subject: String,
    /// The message, as plain text.
    body: String,
}

impl Email {
    /// `server` is a URL such as `smtps://user:password@mail.example.com`. With `smtp://`,
    /// STARTTLS is required unless the host is this machine or the URL has its own `tls` option.
    pub fn new(server: impl Into<String>, from: impl Into<String>) -> Self {
        Self { server: server.into(), from: from.into(), allow: Vec::new() }
    }

    /// Allows the recipients that match a glob, such as `*@example.com`.
    pub fn allow(mut self, glob: impl Into<String>) -> Self {
        self.allow.push(glob.into());
        self
    }

    /// Makes the tool. The allowed recipients are added to `description`.
    pub fn into_tool(self, name: impl Into<String>, description: &str) -> Result<Tool, Error> {
        let invalid =
            |what: &str, error: &dyn std::fmt::Display| Error::Invalid(format!("{what}: {error}"));
        if self.allow.is_empty() {
            return Err(invalid("allow", &"list who may be written to, such as \"*@example.com\""));
        }
        let globs: Result<Vec<_>, _> = self
            .allow
            .iter()
            .map(|glob| GlobBuilder::new(glob).case_insensitive(true).build())
            .collect();
        let mut server =
            Url::parse(self.server.trim()).map_err(|error| invalid("server", &error))?;
        if server.scheme() == "smtp"
            && !haft::http::is_loopback(&server)
            && server.query_pairs().all(|(key, _)| key != "tls")
        {
            server.query_pairs_mut().append_pair("tls", "required");
        }
        let sender = Arc::new(Sender {
            transport: AsyncSmtpTransport::<Tokio1Executor>::from_url(server.as_str())
                .map_err(|error| invalid("server", &error))?
                .build(),
            from: self.from.parse().map_err(|error| invalid("from", &error))?,
            allowed: globs.and_then(GlobSet::new).map_err(|error| invalid("allow", &error))?,
            allow: quoted(&self.allow),
        });
        let description = format!(
            "{description}\n\nSends one plain-text email, which cannot be taken back. It can go only to {}. Returns a confirmation.",
            sender.allow
        );
        let tool =
            Tool::typed(name, description.trim_start(), Effect::Destructive, move |letter, _| {
                Arc::clone(&sender).send(letter)
            });
        Ok(tool.binding(format!(
            "from {} through {}",
            self.from,
            server.host_str().unwrap_or_default()
        )))
    }
}

// The server's URL may hold a password.
impl std::fmt::Debug for Email {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Email")
            .field("from", &self.from)
            .field("allow", &self.allow)
            .finish_non_exhaustive()
    }
}

struct Sender {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
    allowed: GlobSet,
    /// The globs, as the model is told them.
    allow: String,
}

impl Sender {
    async fn send(
        self: Arc<Self>,
        Letter { to, subject, body }: Letter,
    ) -> Result<Output, ToolError> {
        if subject.contains(char::is_control) {
            return Err(ToolError::new("Nothing was sent: `subject` must be one line."));
        }
        let mut message = Message::builder()
            .from(self.from.clone())
            .subject(subject)
            .header(ContentType::TEXT_PLAIN);
        for recipient in &to {
            message = message.to(self.permitted(recipient)?.into());
        }
        let message = message
            .body(body)
            .map_err(|error| ToolError::new(format!("Nothing was sent: {error}")))?;
        match self.transport.send(message).await {
            Ok(_) => Ok(Output::trusted(format!("Sent to {}.", to.join(", ")))),
            Err(error)
                if error.status().is_some()
                    || error.is_client()
                    || error.is_tls()
                    || was_refused(&error) =>
            {
                Err(ToolError::new(format!("Nothing was sent: {error}")))
            }
            Err(error) => {
                Err(ToolError::cut_short(format!("The mail server's answer was lost: {error}")))
            }
        }
    }

    fn permitted(&self, recipient: &str) -> Result<Address, ToolError> {
        // With these in its first part, an address can ask an allowed host to pass the mail on.
        let plain = |address: &Address| !address.user().contains(['"', '@', '%', '!']);
        let address = recipient
            .trim()
            .parse()
            .ok()
            .filter(plain)
            .filter(|address| self.allowed.is_match(address.to_string()));
        address.ok_or_else(|| {
            ToolError::new(format!(
                "Nothing was sent: {} is not a plain address that matches {}.",
                quoted([recipient]),
                self.allow
            ))
        })
    }
}

fn was_refused(error: &dyn std::error::Error) -> bool {
    error
        .source()
        .and_then(|cause| cause.downcast_ref::<io::Error>())
        .is_some_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}
