//! Keeps secrets out of stored records, in a way that the same secrets can undo.
//!
//! Results are masked for good before they get here. But a prompt, and so a call's arguments,
//! may hold a secret too, and a resumed call must run with what the model really wrote.

use std::{borrow::Cow, sync::Arc};

use haft::{
    Secrets,
    run::{Entry, Record},
};
use serde::de::IgnoredAny;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

const OPEN: &str = "[masked ";
/// Fields that hold the model's or a schema's own JSON, where even a key or a number may be secret.
const FREE_FORM: [&str; 3] = ["arguments", "Ok", "tool"];
/// Fields whose string is one of the format's own words.
const OWN_WORDS: [&str; 8] =
    ["record", "run", "call", "began", "outcome", "effect", "decision", "kind"];

#[derive(Debug)]
pub struct Veil {
    pub secrets: Secrets,
    /// Random, and never shown to the model, so that no text can pose as a placeholder.
    pub nonce: String,
}

impl Veil {
    pub fn new(secrets: Secrets) -> Result<Self, crate::Error> {
        let nonce =
            getrandom::u64().map_err(|error| crate::Error::Database(error.to_string().into()))?;
        Ok(Self { secrets, nonce: format!("{nonce:016x}") })
    }

    pub fn encode(&self, entries: &[Entry]) -> serde_json::Result<String> {
        if self.secrets.is_empty() {
            return serde_json::to_string(entries);
        }
        let mut entries = serde_json::to_value(entries)?;
        let placeholder =
            |label: &str| format!("{OPEN}{label} {}{}]", self.checksum(label), self.nonce);
        self.rewrite(&mut entries, false, &mut |text| {
            self.secrets.conceal(text, placeholder).into_owned()
        });
        Ok(entries.to_string())
    }

    /// Adds to `missing` the label of each secret that stays masked.
    pub fn decode(
        &self,
        stored: &str,
        missing: &mut Vec<String>,
    ) -> serde_json::Result<Vec<Entry>> {
        if !stored.contains(&self.nonce) {
            return serde_json::from_str(stored);
        }
        let mut entries = serde_json::from_str(stored)?;
        self.rewrite(&mut entries, false, &mut |text| self.reveal(text, missing));
        let mut entries: Vec<Entry> = serde_json::from_value(entries)?;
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
        let (end, mut revealed) = (format!("{}]", self.nonce), String::new());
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

    /// Changes every text but the format's own words. A number that changes is stored as a
    /// string that begins with the nonce.
    fn rewrite(&self, value: &mut Value, free_form: bool, change: &mut impl FnMut(&str) -> String) {
        match value {
            Value::String(text) => {
                *value = match text.strip_prefix(&self.nonce).map(&mut *change) {
                    Some(number) => number.parse().map_or(Value::String(number), Value::Number),
                    None => change(text).into(),
                }
            }
            Value::Number(number) if free_form => {
                let (before, after) = (number.to_string(), change(&number.to_string()));
                if before != after {
                    *value = [self.nonce.as_str(), &after].concat().into();
                }
            }
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.rewrite(item, free_form, change))
            }
            Value::Object(fields) => {
                let is_stop = fields.contains_key("detail");
                for (key, mut field) in std::mem::take(fields) {
                    let own_word = OWN_WORDS.contains(&key.as_str()) || is_stop && key == "reason";
                    if free_form || !(own_word && field.is_string()) {
                        self.rewrite(
                            &mut field,
                            free_form || FREE_FORM.contains(&key.as_str()),
                            change,
                        );
                    }
                    fields.insert(if free_form { change(&key) } else { key }, field);
                }
            }
            _ => {}
        }
    }
}
