//! The ways in which programs write one value.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};

use crate::text::url_encode;

/// A shorter text turns up by chance.
pub const MIN_DISTINCT: usize = 8;

pub struct Spelling {
    pub name: String,
    /// Tells this spelling from the others. Journals hold these, so none may change its meaning.
    pub label: String,
    pub text: String,
}

pub fn of(name: &str, value: &str) -> Vec<Spelling> {
    let mut all: Vec<Spelling> = Vec::new();
    let mut add = |form: &str, text: String| {
        if !text.is_empty() && (form.is_empty() || text != value) {
            all.push(Spelling { name: name.to_owned(), label: format!("{name}{form}"), text });
        }
    };
    let json = json_escape(value);
    let url = url_encode(value);
    let ascii = escape_as_unicode(&json, |c| !c.is_ascii());
    let html = value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    add("", value.to_owned());
    add("/json", json.clone());
    add("/json2", json_escape(&json));
    add("/ascii", ascii.clone());
    add("/url", url.clone());
    add("/slashes", json.replace('/', "\\/"));
    add("/php", ascii.replace('/', "\\/"));
    add("/go", escape_as_unicode(&json, |c| "<>&".contains(c)));
    add("/path", url.replace("%2F", "/"));
    add("/form", url.replace("%20", "+"));
    add("/lower", lowercase_escapes(&url));
    add("/component", unescape(&url, "!'()*"));
    add("/url2", url_encode(&url));
    add("/html", html.replace('"', "&quot;").replace('\'', "&#39;"));
    add("/html2", html.replace('"', "&quot;").replace('\'', "&#x27;"));
    add("/xml", html);
    add("/quoted", value.replace('\'', r"'\''"));
    add("/repr", value.replace('\\', r"\\").replace('\'', r"\'"));

    let hex: String = value.bytes().map(|byte| format!("{byte:02x}")).collect();
    let mut derived = vec![("/HEX".to_owned(), hex.to_uppercase()), ("/hex".to_owned(), hex)];
    for offset in 0..3 {
        let base64 = base64_at(offset, value);
        if base64.contains(['+', '/']) {
            derived
                .push((format!("/base64url{offset}"), base64.replace('+', "-").replace('/', "_")));
        }
        derived.push((format!("/base64{offset}"), base64));
    }
    // A tool may number, indent or pick out lines. The frame of a PEM file is public.
    for (number, line) in value.lines().enumerate().filter(|(_, line)| !line.starts_with("-----")) {
        derived.push((format!("/line{number}"), line.trim().to_owned()));
    }
    for (form, text) in derived {
        if text.len() >= MIN_DISTINCT {
            add(&form, text);
        }
    }
    all
}

fn json_escape(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn escape_as_unicode(json: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for c in json.chars() {
        if is_escaped(c) {
            escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

fn lowercase_escapes(url: &str) -> String {
    let mut lowered = url.to_owned();
    for (at, _) in url.match_indices('%') {
        lowered[at..at + 3].make_ascii_lowercase();
    }
    lowered
}

fn unescape(url: &str, characters: &str) -> String {
    let restore = |url: String, c: char| url.replace(&format!("%{:02X}", c as u8), &c.to_string());
    characters.chars().fold(url.to_owned(), restore)
}

/// The characters that depend on the value alone, when `offset` other bytes come before it.
fn base64_at(offset: usize, value: &str) -> String {
    let bytes = [&[0; 2][..offset], value.as_bytes()].concat();
    let start = (offset * 8).div_ceil(6);
    let end = bytes.len() * 8 / 6;
    STANDARD_NO_PAD.encode(bytes).get(start..end).unwrap_or_default().to_owned()
}
