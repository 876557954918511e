//! `${NAME}` in a manifest, and the secrets that come in that way.

use haft::{BuildError, Secrets, provider::Api};
use indexmap::{IndexMap, IndexSet};
use serde::{Serialize, de::DeserializeOwned};
use toml::Spanned;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    credentials::{self, Part},
    fault::{At, Fault},
};

/// The variables that a manifest has read.
#[derive(Clone, Default)]
pub struct Environment {
    values: IndexMap<String, String>,
    /// Each under a name of its own, which its mask shows.
    secrets: IndexMap<String, String>,
    /// The names read since the last fingerprint.
    recent: IndexSet<String>,
}

impl Environment {
    /// Replaces each `${NAME}` with that variable's value. `$${` is the text `${`.
    pub fn expand(&mut self, text: &str) -> Result<String, String> {
        self.expand_with(text, str::to_owned)
    }

    pub fn expand_with(
        &mut self,
        text: &str,
        encode: impl Fn(&str) -> String,
    ) -> Result<String, String> {
        let unset = |name: &str| format!("the environment variable {name} is not set");
        // The braces that `$${NAME}` leaves are text too.
        let expanded = substitute(text, &encode, |name| {
            self.read(name).map(|value| encode(&value)).ok_or_else(|| unset(name))
        })?;
        if expanded.contains("://") && !expanded.contains(char::is_whitespace) {
            self.conceal_parts("a URL", credentials::in_address(&expanded));
        }
        Ok(expanded)
    }

    /// Text that expands to itself.
    pub fn escape(text: &str) -> String {
        text.replace("${", "$${")
    }

    pub fn read(&mut self, name: &str) -> Option<String> {
        let value = self.values.get(name).cloned().or_else(|| std::env::var(name).ok())?;
        self.note(name, name, &value);
        self.recent.insert(name.to_owned());
        Some(value)
    }

    /// Takes note of a value that is given under `key`, and of any credential in it.
    pub fn note(&mut self, name: &str, key: &str, value: &str) {
        self.values.insert(name.to_owned(), value.to_owned());
        let parts = credentials::parts(value.trim());
        if credentials::is_credential(key, value.trim()) {
            self.conceal(name, value);
        }
        self.conceal_parts(name, parts);
    }

    /// Takes note of any credential in a header or a parameter.
    pub fn note_field(&mut self, owner: &str, key: &str, value: &str) {
        self.conceal_parts(owner, credentials::whole_or_parts(key, value.trim()));
    }

    /// Masks a value, whatever it looks like.
    pub fn conceal(&mut self, name: &str, value: &str) {
        self.secrets.insert(name.to_owned(), value.to_owned());
    }

    fn conceal_parts(&mut self, owner: &str, parts: Vec<Part>) {
        for Part { kind, text } in parts {
            let is_placeholder = text.starts_with('{') && text.ends_with('}');
            if is_placeholder || self.secrets.values().any(|known| *known == text) {
                continue;
            }
            let variable = self.values.iter().find(|(_, value)| **value == text);
            let name =
                variable.map_or_else(|| format!("{kind} of {owner}"), |(name, _)| name.clone());
            let mut names =
                std::iter::once(name.clone()).chain((2..).map(|n| format!("{name}, {n}")));
            let free = names.find(|name| !self.secrets.contains_key(name));
            self.conceal(&free.unwrap_or_default(), &text);
        }
    }

    /// Names the variables read since the last time, each with 16 bits of its hash: enough to
    /// notice that a value has changed, and too little to find it by.
    pub fn take_fingerprint(&mut self) -> String {
        let mark =
            |name: String| format!(" {name}#{:04x}", xxh3_64(self.values[&name].as_bytes()) as u16);
        self.recent.drain(..).map(mark).collect()
    }

    /// The credentials in all that was read, and the vendors' keys.
    pub fn secrets(&self) -> Result<Secrets, BuildError> {
        let mut all = self.clone();
        for name in Api::ALL.into_iter().flat_map(Api::key_variables) {
            all.read(name);
        }
        Ok(Secrets::new(all.secrets)?.with_settings(all.values))
    }
}

/// Text that the model will see, where a variable would hand it a secret.
pub fn shown(text: &Spanned<String>) -> Result<String, Fault> {
    refuse_variables(text.get_ref()).at(text)
}

/// For a place where `{caller.id}` would be passed on as text.
pub fn refuse_caller(text: &Spanned<String>, why: &str) -> Result<(), Fault> {
    if text.get_ref().contains("{caller.") {
        return Err(Fault::new(format!("`{{caller.id}}` cannot stand here, because {why}"), text));
    }
    Ok(())
}

pub fn shown_json<T: Serialize + DeserializeOwned>(value: &Spanned<T>) -> Result<T, Fault> {
    let text = serde_json::to_string(value.get_ref()).at(value)?;
    serde_json::from_str(&refuse_variables(&text).at(value)?).at(value)
}

fn refuse_variables(text: &str) -> Result<String, String> {
    substitute(text, str::to_owned, |name| {
        Err(format!(
            "the model sees this text, so it cannot read ${{{name}}}; write $${{{name}}} for the text itself"
        ))
    })
}

/// What is not a plain name, such as a shell's `${1}` or `${x:-y}`, stays as it is.
fn substitute(
    text: &str,
    escaped: impl Fn(&str) -> String,
    mut value_of: impl FnMut(&str) -> Result<String, String>,
) -> Result<String, String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        let variable = after.split_once('}').filter(|(name, _)| is_name(name));
        let (piece, remainder) = match (before.ends_with('$'), variable) {
            (true, Some((name, after))) => (escaped(&format!("{{{name}}}")), after),
            (true, None) => ("{".into(), after),
            (false, Some((name, after))) => (value_of(name)?, after),
            (false, None) => ("${".into(), after),
        };
        expanded.extend([before, &piece]);
        rest = remainder;
    }
    Ok(expanded + rest)
}
