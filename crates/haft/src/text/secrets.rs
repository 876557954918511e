//! Keeping credentials out of results, stored runs and logs.

use std::{borrow::Cow, fmt, sync::Arc};

use aho_corasick::{AhoCorasick, MatchKind};

use crate::BuildError;

/// Shorter values turn up in ordinary text too often to be masked.
const MIN_LENGTH: usize = 8;

/// Named values to mask wherever they appear: as they are, escaped as in JSON, or encoded as in
/// a URL. Values of fewer than eight characters are ignored.
#[derive(Clone, Default)]
pub struct Secrets(Option<Arc<Spellings>>);

struct Spellings {
    finder: AhoCorasick,
    all: Vec<Spelling>,
}

/// One way to write one secret.
struct Spelling {
    name: String,
    /// Tells this spelling from the others, in this process and in later ones.
    label: String,
    text: String,
}

impl Secrets {
    /// Takes pairs of a name and a value.
    pub fn new<N: AsRef<str>, V: AsRef<str>>(
        secrets: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Self, BuildError> {
        let mut all = Vec::new();
        for (name, value) in secrets {
            let (name, value) = (name.as_ref(), value.as_ref().trim());
            if value.chars().count() < MIN_LENGTH {
                continue;
            }
            let json = json_escape(value);
            let (twice, ascii, url) =
                (json_escape(&json), ascii_escape(&json), super::url_encode(value));
            for (form, text) in [
                ("", value),
                ("/json", &json),
                ("/json2", &twice),
                ("/ascii", &ascii),
                ("/url", &url),
            ] {
                if form.is_empty() || text != value {
                    let label = format!("{name}{form}");
                    all.push(Spelling { name: name.to_owned(), label, text: text.to_owned() });
                }
            }
        }
        if all.is_empty() {
            return Ok(Self(None));
        }
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(all.iter().map(|spelling| &spelling.text))
            .map_err(|error| BuildError::Setting(format!("secrets: {error}")))?;
        Ok(Self(Some(Arc::new(Spellings { finder, all }))))
    }

    /// Replaces each secret with `[masked NAME]`.
    pub fn mask<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.replace(text, |spelling| format!("[masked {}]", spelling.name))
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Replaces each secret with what `placeholder` makes of a label, from which
    /// [`reveal`](Self::reveal) gives the text back.
    pub fn conceal<'t>(&self, text: &'t str, placeholder: impl Fn(&str) -> String) -> Cow<'t, str> {
        self.replace(text, |spelling| placeholder(&spelling.label))
    }

    /// The text that [`conceal`](Self::conceal) replaced under this label.
    pub fn reveal(&self, label: &str) -> Option<&str> {
        let spelling = self.0.as_ref()?.all.iter().find(|spelling| spelling.label == label)?;
        Some(&spelling.text)
    }

    fn replace<'t>(&self, text: &'t str, with: impl Fn(&Spelling) -> String) -> Cow<'t, str> {
        let Some(spellings) = self.0.as_ref().filter(|s| s.finder.is_match(text)) else {
            return text.into();
        };
        let mut replaced = String::with_capacity(text.len());
        spellings.finder.replace_all_with(text, &mut replaced, |found, _, replaced| {
            replaced.push_str(&with(&spellings.all[found.pattern()]));
            true
        });
        replaced.into()
    }

    /// The length of the longest spelling, in bytes.
    pub(crate) fn longest(&self) -> usize {
        self.0.as_ref().map_or(0, |spellings| spellings.finder.max_pattern_len())
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

fn json_escape(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// As Python's JSON writer has it by default.
fn ascii_escape(json: &str) -> String {
    let escape = |unit: u16| {
        u8::try_from(unit)
            .ok()
            .filter(u8::is_ascii)
            .map_or_else(|| format!("\\u{unit:04x}"), |byte| char::from(byte).into())
    };
    json.encode_utf16().map(escape).collect()
}
