//! Keeping credentials out of results, stored runs and logs.

mod finder;
mod spellings;

use std::{borrow::Cow, fmt, sync::Arc};

use serde_json::Value;

use finder::{Extent, Finder};
use spellings::Spelling;

const MASK_START: &str = "[masked ";

/// Named values to mask wherever they appear: as they are, or as JSON, a URL, HTML, a shell,
/// base64 or hex would write them. Any 16 characters in a row from one are masked too. A value
/// of fewer than eight characters is masked only where it is a whole word.
#[derive(Clone, Default)]
pub struct Secrets {
    finder: Option<Arc<Finder>>,
    settings: Option<Arc<[Spelling]>>,
}

/// More secrets than can be searched for.
#[derive(Debug, thiserror::Error)]
#[error("secrets: {0}")]
pub struct SecretsError(String);

impl Secrets {
    /// Takes pairs of a name and a value.
    pub fn new<N: AsRef<str>, V: AsRef<str>>(
        secrets: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Self, SecretsError> {
        let spellings = spell(secrets);
        if spellings.is_empty() {
            return Ok(Self::default());
        }
        let finder = Finder::new(spellings).map_err(|error| SecretsError(error.to_string()))?;
        Ok(Self { finder: Some(Arc::new(finder)), settings: None })
    }

    /// Adds values that are not masked, but that [`reveal`](Self::reveal) knows, because a run
    /// may have been stored when they counted as secrets.
    #[must_use]
    pub fn with_settings<N: AsRef<str>, V: AsRef<str>>(
        self,
        settings: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        Self { settings: Some(spell(settings).into()), ..self }
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.finder.is_none()
    }

    /// Replaces each secret with `[masked NAME]`.
    pub fn mask<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.replace(text, Extent::AnyPart, |spelling| mask_of(&spelling.name))
    }

    /// Masks every text, key and number in a value, which stays valid JSON.
    pub fn mask_json(&self, value: &mut Value) {
        if self.is_empty() {
            return;
        }
        match value {
            Value::String(text) => self.mask_in_place(text),
            Value::Number(number) => {
                if let Cow::Owned(masked) = self.mask(&number.to_string()) {
                    *value = masked.into();
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.mask_json(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    self.mask_json(field);
                }
                if fields.keys().any(|key| matches!(self.mask(key), Cow::Owned(_))) {
                    let mask_key = |(key, field): (String, _)| (self.mask(&key).into(), field);
                    *fields = std::mem::take(fields).into_iter().map(mask_key).collect();
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    pub(crate) fn mask_in_place(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    /// The mask of one of these secrets, if a text in the value holds one.
    pub(crate) fn find_mask(&self, value: &Value) -> Option<String> {
        let spellings = &self.finder.as_ref()?.spellings;
        match value {
            Value::String(text) => text.split(MASK_START).skip(1).find_map(|rest| {
                let (name, _) = rest.split_once(']')?;
                spellings.iter().any(|spelling| spelling.name == name).then(|| mask_of(name))
            }),
            Value::Array(items) => items.iter().find_map(|item| self.find_mask(item)),
            Value::Object(fields) => fields.values().find_map(|field| self.find_mask(field)),
            _ => None,
        }
    }

    /// Replaces each whole secret with what `placeholder` makes of a label, from which
    /// [`reveal`](Self::reveal) gives the text back.
    pub fn conceal<'t>(&self, text: &'t str, placeholder: impl Fn(&str) -> String) -> Cow<'t, str> {
        self.replace(text, Extent::Whole, |spelling| placeholder(&spelling.label))
    }

    /// The text that [`conceal`](Self::conceal) replaced under this label.
    #[doc(hidden)]
    pub fn reveal(&self, label: &str) -> Option<&str> {
        let secrets = self.finder.iter().flat_map(|finder| &finder.spellings);
        let mut all = secrets.chain(self.settings.as_deref().unwrap_or_default());
        all.find(|spelling| spelling.label == label).map(|spelling| spelling.text.as_str())
    }

    fn replace<'t>(
        &self,
        text: &'t str,
        extent: Extent,
        with: impl Fn(&Spelling) -> String,
    ) -> Cow<'t, str> {
        let found = self.finder.as_ref().map(|finder| finder.find(text, extent));
        let Some(found) = found.filter(|found| !found.is_empty()) else { return text.into() };
        let mut replaced = String::with_capacity(text.len());
        let mut done = 0;
        for (range, spelling) in found {
            replaced += &text[done..range.start];
            replaced += &with(spelling);
            done = range.end;
        }
        (replaced + &text[done..]).into()
    }

    /// The length of the longest spelling, in bytes.
    pub(crate) fn longest(&self) -> usize {
        let spellings = self.finder.iter().flat_map(|finder| &finder.spellings);
        spellings.map(|spelling| spelling.text.len()).max().unwrap_or_default()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

fn spell<N: AsRef<str>, V: AsRef<str>>(values: impl IntoIterator<Item = (N, V)>) -> Vec<Spelling> {
    let spell = |(name, value): (N, V)| spellings::of(name.as_ref(), value.as_ref().trim());
    values.into_iter().flat_map(spell).collect()
}

fn mask_of(name: &str) -> String {
    format!("{MASK_START}{name}]")
}
