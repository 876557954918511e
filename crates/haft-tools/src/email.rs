//! Sending mail over SMTP.

use std::{io, sync::Arc};

use globset::{GlobBuilder, GlobSet};
use haft::{Caller, Context, Effect, Output, Tool, ToolError, text::quoted};
use lettre::{
    Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{Mailbox, header::ContentType},
};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Error;

const CALLER_ID: &str = "{caller.id}";

/// A tool that sends plain-text mail to allowed recipients. It is always destructive, and outbound.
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

    /// Allows the recipients that match a glob, such as `*@example.com`. `{caller.id}` in it is
    /// the run's caller, as plain text.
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
        allowed_for(&self.allow, &Caller::new("id")).map_err(|error| invalid("allow", &error))?;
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
            allow: self.allow,
        });
        let description = format!(
            "{description}\n\nSends one plain-text email, which cannot be taken back. It can go only to {}. Returns a confirmation.",
            quoted(&sender.allow)
        );
        let tool = Tool::typed(
            name,
            description.trim_start(),
            Effect::Destructive,
            move |letter, context| Arc::clone(&sender).send(letter, context),
        );
        Ok(tool.outbound(true).binding(format!(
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
    allow: Vec<String>,
}

impl Sender {
    async fn send(
        self: Arc<Self>,
        Letter { to, subject, body }: Letter,
        context: Context,
    ) -> Result<Output, ToolError> {
        if subject.contains(char::is_control) {
            return Err(ToolError::new("Nothing was sent: `subject` must be one line."));
        }
        let allowed = allowed_for(&self.allow, context.caller())
            .map_err(|error| ToolError::new(format!("Nothing was sent: {error}")))?;
        // Some hosts take mail without one, and then bounce it.
        let id = format!("<{:032x}@{}>", fastrand::u128(..), self.from.email.domain());
        let mut message = Message::builder()
            .message_id(Some(id))
            .from(self.from.clone())
            .subject(subject)
            .header(ContentType::TEXT_PLAIN);
        for recipient in &to {
            message = message.to(self.permitted(recipient, &allowed)?.into());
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

    fn permitted(&self, recipient: &str, allowed: &GlobSet) -> Result<Address, ToolError> {
        // With these in its first part, an address can ask an allowed host to pass the mail on.
        let plain = |address: &Address| !address.user().contains(['"', '@', '%', '!']);
        let address = recipient
            .trim()
            .parse()
            .ok()
            .filter(plain)
            .filter(|address| allowed.is_match(address.to_string()));
        address.ok_or_else(|| {
            ToolError::new(format!(
                "Nothing was sent: {} is not a plain address that matches {}.",
                quoted([recipient]),
                quoted(&self.allow)
            ))
        })
    }
}

/// For a run without a caller, a glob that names one allows nobody.
fn allowed_for(globs: &[String], caller: &Caller) -> Result<GlobSet, globset::Error> {
    let id = caller.id.as_deref().map(|id| globset::escape(id).replace('\\', "[\\]"));
    let usable = globs.iter().filter(|glob| id.is_some() || !glob.contains(CALLER_ID));
    let filled = usable.map(|glob| glob.replace(CALLER_ID, id.as_deref().unwrap_or_default()));
    let built = filled.map(|glob| GlobBuilder::new(&glob).case_insensitive(true).build());
    GlobSet::new(built.collect::<Result<Vec<_>, _>>()?)
}

fn was_refused(error: &dyn std::error::Error) -> bool {
    error
        .source()
        .and_then(|cause| cause.downcast_ref::<io::Error>())
        .is_some_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}
