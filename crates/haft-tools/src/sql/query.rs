//! Finds the `:name` parameters of a query, outside its strings and comments.

use haft::{Caller, ToolError, Value};

use crate::{Error, template::Placeholder};

const CALLER_ID: &str = "{caller.id}";

pub struct Query {
    /// The text around the parameters, so one more than there are of those.
    pieces: Vec<String>,
    sources: Vec<Placeholder>,
}

impl Query {
    pub fn verbatim(sql: &str) -> Self {
        Self { pieces: vec![sql.to_owned()], sources: Vec::new() }
    }

    pub fn parse(sql: &str, parameters: &Value) -> Result<Self, Error> {
        let mut pieces = Vec::new();
        let mut sources = Vec::new();
        let mut piece = String::new();
        let mut rest = sql;
        while !rest.is_empty() {
            let (token, after) = rest.split_at(token_length(rest, &piece));
            rest = after;
            let name = token.strip_prefix(':').filter(|name| name.starts_with(is_name_start));
            match name.or((token == CALLER_ID).then_some("caller.id")) {
                Some(name) => {
                    sources.push(Placeholder::named(name, token, parameters)?);
                    pieces.push(std::mem::take(&mut piece));
                }
                None => piece.push_str(token),
            }
        }
        pieces.push(piece);
        let names = haft::schema::fields(parameters).map(|(name, _)| name).chain(["caller.id"]);
        for name in names {
            let braced = format!("{{{name}}}");
            let quoted = format!("':{name}'");
            if pieces.iter().any(|piece| piece.contains(&braced) || piece.contains(&quoted)) {
                return Err(Error::Invalid(format!(
                    "values are bound, not pasted in: write :{name} without quotes or braces"
                )));
            }
        }
        Ok(Self { pieces, sources })
    }

    /// One for each place where a parameter stands.
    pub fn values(&self, arguments: &Value, caller: &Caller) -> Result<Vec<Value>, ToolError> {
        let value = |source: &Placeholder| {
            Ok(source.value(arguments, caller)?.unwrap_or_default().into_owned())
        };
        self.sources.iter().map(value).collect()
    }

    /// The SQL, with what `parameter` makes of each one's position and the text after it.
    pub fn render(&self, parameter: impl Fn(usize, &str) -> String) -> String {
        let later = self
            .pieces
            .iter()
            .skip(1)
            .enumerate()
            .map(|(index, after)| parameter(index, after) + after);
        self.pieces.iter().take(1).cloned().chain(later).collect()
    }
}

fn is_name_start(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

fn is_name_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of the parameter, string, comment or single character that `sql` begins with.
fn token_length(sql: &str, before: &str) -> usize {
    let through = |start: usize, end: &str| {
        sql[start..].find(end).map_or(sql.len(), |at| start + at + end.len())
    };
    let name_end = || sql[1..].find(|c| !is_name_part(c)).map_or(sql.len(), |at| at + 1);
    let follows_word = before.ends_with(is_name_part);
    if let Some(whole) =
        [CALLER_ID, ":caller.id", "::"].iter().find(|whole| sql.starts_with(**whole))
    {
        return whole.len();
    }
    match sql.as_bytes() {
        // In PostgreSQL's E'…', a backslash escapes the quote.
        [b'e' | b'E', b'\'', rest @ ..] if !follows_word => {
            let mut escaped = false;
            let closes = |byte: &u8| {
                let closes = *byte == b'\'' && !escaped;
                escaped = *byte == b'\\' && !escaped;
                closes
            };
            rest.iter().position(closes).map_or(sql.len(), |at| at + 3)
        }
        [b'\'' | b'"' | b'`', ..] => through(1, &sql[..1]),
        [b'-', b'-', ..] => through(2, "\n"),
        [b'/', b'*', ..] => through(2, "*/"),
        [b'$', ..] if !follows_word && sql[name_end()..].starts_with('$') => {
            through(name_end() + 1, &sql[..=name_end()])
        }
        [b':', ..] if !follows_word => name_end(),
        _ => sql.ceil_char_boundary(1),
    }
}
