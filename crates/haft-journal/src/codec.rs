//! Keeps secrets out of stored records, in a way that the same secrets can undo.
//!
//! Results are masked for good before they get here. But a prompt, and so a call's arguments,
//! may hold a secret too, and a resumed call must run with what the model really wrote.

use std::{borrow::Cow, sync::Arc};

use haft::{
    Secrets,
    run::{Entry, FORMAT_VERSION, Record, migrate},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

const OPEN: &str = "[masked ";

#[derive(Debug)]
pub struct SecretCodec {
    pub secrets: Secrets,
    /// Random, and never shown to the model, so that no text can pose as a placeholder.
    pub nonce: String,
}

impl SecretCodec {
    pub fn new(secrets: Secrets) -> Result<Self, crate::Error> {
        let nonce =
            getrandom::u64().map_err(|error| crate::Error::Database(error.to_string().into()))?;
        Ok(Self { secrets, nonce: format!("{nonce:016x}") })
    }

    pub fn encode(&self, entries: &[Entry]) -> serde_json::Result<String> {
        if self.secrets.is_empty() {
            return serde_json::to_string(entries);
        }
        let mut stored = Vec::new();
        for entry in entries {
            let mut value = serde_json::to_value(entry)?;
            if self.conceal(&mut value) && !keeps_its_form(&value) {
                value = serde_json::to_value(entry)?;
                self.conceal_free_text(&mut value, "");
            }
            stored.push(value);
        }
        serde_json::to_string(&stored)
    }

    /// Says whether anything was concealed.
    fn conceal(&self, value: &mut Value) -> bool {
        let placeholder =
            |label: &str| format!("{OPEN}{label} {}{}]", self.checksum(label), self.nonce);
        self.rewrite(value, &mut |text| match self.secrets.conceal(text, placeholder) {
            Cow::Owned(concealed) => Some(concealed),
            Cow::Borrowed(_) => None,
        })
    }

    /// For a secret that reads like one of the format's own words or numbers. Those are the parts
    /// that an entry's types do not let change, so no list of fields is needed.
    fn conceal_free_text(&self, entry: &mut Value, pointer: &str) {
        let Some(part) = entry.pointer_mut(pointer) else { return };
        let original = part.clone();
        if !self.conceal(part) || keeps_its_form(entry) {
            return;
        }
        let keys: Vec<String> = match &original {
            Value::Object(fields) => fields.keys().cloned().collect(),
            Value::Array(items) => (0..items.len()).map(|index| index.to_string()).collect(),
            _ => Vec::new(),
        };
        if let Some(part) = entry.pointer_mut(pointer) {
            *part = original;
        }
        for key in keys {
            self.conceal_free_text(entry, &format!("{pointer}/{key}"));
        }
    }

    /// Adds to `missing` the label of each secret that stays masked.
    pub fn decode(
        &self,
        format: u32,
        stored: &str,
        missing: &mut Vec<String>,
    ) -> serde_json::Result<Vec<Entry>> {
        let has_secrets = stored.contains(&self.nonce);
        if !has_secrets && format == FORMAT_VERSION {
            return serde_json::from_str(stored);
        }
        let mut entries = Vec::new();
        for mut entry in serde_json::from_str::<Vec<Value>>(stored)? {
            let mut reveal =
                |text: &str| text.contains(&self.nonce).then(|| self.reveal(text, missing));
            self.rewrite(&mut entry, &mut reveal);
            migrate(format, &mut entry);
            entries.push(serde_json::from_value::<Entry>(entry)?);
        }
        for entry in &mut entries {
            // A mask in place of a number leaves a provider's own blocks unreadable.
            if let Record::Replied { reply, .. } | Record::Proposed { reply, .. } =
                &mut entry.record
            {
                Arc::make_mut(reply)
                    .native
                    .take_if(|native| serde_json::from_str::<IgnoredAny>(&native.json).is_err());
            }
        }
        Ok(entries)
    }

    /// How a secret that stays masked reads.
    pub fn mask_of(label: &str) -> String {
        format!("{OPEN}{label}]")
    }

    /// Enough to notice that a value has changed, and too little to find it by.
    fn checksum(&self, label: &str) -> String {
        let salted = [&self.nonce, self.secrets.reveal(label).unwrap_or_default()].concat();
        format!("{:04x}", xxh3_64(salted.as_bytes()) as u16)
    }

    fn reveal(&self, text: &str, missing: &mut Vec<String>) -> String {
        let end = format!("{}]", self.nonce);
        let mut revealed = String::new();
        for piece in text.split_inclusive(&end) {
            let parts = || {
                let (before, placeholder) = piece.strip_suffix(&end)?.rsplit_once(OPEN)?;
                Some((before, placeholder.rsplit_once(' ')?))
            };
            let Some((before, (label, checksum))) = parts() else {
                revealed.push_str(piece);
                continue;
            };
            let secret = self.secrets.reveal(label).filter(|_| self.checksum(label) == checksum);
            missing.extend(secret.is_none().then(|| label.to_owned()));
            revealed.extend([
                before.into(),
                secret.map_or_else(|| Self::mask_of(label).into(), Cow::from),
            ]);
        }
        revealed
    }

    /// Changes every text, key and number, and says whether any changed. A number that does is
    /// stored as a string that begins with the nonce.
    fn rewrite(&self, value: &mut Value, change: &mut impl FnMut(&str) -> Option<String>) -> bool {
        let changed = match value {
            Value::String(text) => match text.strip_prefix(&self.nonce) {
                Some(number) => {
                    change(number).map(|it| it.parse().map_or(it.into(), Value::Number))
                }
                None => change(text).map(Value::String),
            },
            Value::Number(number) => {
                change(&number.to_string()).map(|text| format!("{}{text}", self.nonce).into())
            }
            Value::Array(items) => {
                let mut any = false;
                for item in items {
                    any |= self.rewrite(item, change);
                }
                return any;
            }
            Value::Object(fields) => {
                let mut any = false;
                for (key, mut field) in std::mem::take(fields) {
                    let new_key = change(&key);
                    any |= self.rewrite(&mut field, change) || new_key.is_some();
                    fields.insert(new_key.unwrap_or(key), field);
                }
                return any;
            }
            Value::Null | Value::Bool(_) => None,
        };
        let Some(changed) = changed else { return false };
        *value = changed;
        true
    }
}

/// Whether this is an entry, with nothing lost in reading it.
fn keeps_its_form(value: &Value) -> bool {
    Entry::deserialize(value).and_then(serde_json::to_value).is_ok_and(|read| read == *value)
}
