//! Rows as JSON, within the row cap and the output cap.

use std::{borrow::Cow, collections::HashSet};

use haft::{Context, Output, Value, text::shorten};

/// Room under the output cap for what follows the rows.
const TRAILER: usize = 150;

/// One value, as the database has it.
pub enum Cell<'a> {
    Json(&'a str),
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
}

pub struct Rows {
    context: Context,
    /// Each as a JSON string.
    columns: Vec<String>,
    rows: Vec<String>,
    max_rows: usize,
    /// Characters left under the output cap, so that it never cuts the JSON apart.
    room: usize,
    pub is_full: bool,
    /// How many rows a write changed.
    pub changed: Option<u64>,
}

impl Rows {
    pub fn new(max_rows: usize, context: &Context) -> Self {
        Self {
            context: context.clone(),
            columns: Vec::new(),
            rows: Vec::new(),
            max_rows,
            room: context.tool().max_output.saturating_sub(TRAILER),
            is_full: false,
            changed: None,
        }
    }

    /// A join may repeat a name, and a repeated key would hide a value.
    pub fn name_columns<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        let mut taken = HashSet::new();
        let unique = |name: &str| {
            let candidates =
                [name.to_owned()].into_iter().chain((2..).map(|n| format!("{name}_{n}")));
            text(
                &{ candidates }
                    .find(|candidate| taken.insert(candidate.clone()))
                    .unwrap_or_default(),
            )
        };
        self.columns = names.into_iter().map(unique).collect();
    }

    pub fn push<'a>(&mut self, values: impl Iterator<Item = Cell<'a>>) {
        self.is_full |= self.rows.len() == self.max_rows;
        if self.is_full {
            return;
        }
        let fields: Vec<_> = self
            .columns
            .iter()
            .zip(values)
            .map(|(name, value)| format!("{name}:{}", self.write(value)))
            .collect();
        let row = format!("{{{}}}", fields.join(","));
        let size = row.chars().count() + 1;
        // A first row that is too long still goes, for the output cap to show its ends.
        self.is_full = size > self.room && !self.rows.is_empty();
        if !self.is_full {
            self.room = self.room.saturating_sub(size);
            self.rows.push(row);
        }
    }

    /// A value that is longer than the output cap is cut at once, so that no row is held whole.
    fn write(&self, cell: Cell) -> String {
        let cap = self.context.tool().max_output;
        match cell {
            Cell::Json(json) => json.to_owned(),
            // JSON has no number for NaN or infinity.
            Cell::Number(digits) if digits.ends_with(|c: char| c.is_ascii_digit()) => digits.into(),
            Cell::Number(words) | Cell::Text(words) => {
                text(&shorten(&self.context.mask(&words), cap))
            }
            // As PostgreSQL writes them.
            Cell::Bytes(bytes) => {
                let hex: String =
                    bytes.iter().take(cap).map(|byte| format!("{byte:02x}")).collect();
                text(&format!("\\x{hex}{}", if bytes.len() > cap { "…" } else { "" }))
            }
        }
    }

    pub fn finish(self) -> Output {
        let changed = self.changed.map(|rows| format!(r#","changed":{rows}"#)).unwrap_or_default();
        let cut = format!(
            r#","truncated":"Only the first {} rows are shown. Ask for fewer.""#,
            self.rows.len()
        );
        let json = format!(
            r#"{{"rows":[{}]{changed}{}}}"#,
            self.rows.join(","),
            if self.is_full { &cut } else { "" }
        );
        if self.rows.is_empty() { Output::trusted(json) } else { json.into() }
    }
}

fn text(text: &str) -> String {
    Value::from(text).to_string()
}
