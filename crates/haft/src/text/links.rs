//! Finding what a reader's program might follow. It errs towards finding too much.

use super::phrases::{is_separator, trim_punctuation};

/// Any other ending may be a top-level domain, as `md`, `rs` and `zip` are.
const FILE_ENDINGS: [&str; 24] = [
    "css", "csv", "doc", "docx", "gif", "htm", "html", "jpeg", "jpg", "js", "json", "log", "pdf",
    "png", "ppt", "pptx", "svg", "toml", "ts", "txt", "xls", "xlsx", "xml", "yaml",
];

/// Each word that is a URL, or holds a host's name. That includes email addresses.
pub fn links(text: &str) -> impl Iterator<Item = &str> {
    let mut done = 0;
    memchr::memchr2_iter(b'.', b':', text.as_bytes()).filter_map(move |at| {
        if at < done || text[at + 1..].starts_with(' ') {
            return None;
        }
        let start = text[..at].trim_end_matches(|c| !is_separator(c)).len();
        done = text[at..].find(is_separator).map_or(text.len(), |length| at + length);
        Some(trim_punctuation(&text[start..done])).filter(|word| is_link(word))
    })
}

fn is_link(word: &str) -> bool {
    let has_scheme = |scheme: &str| {
        word.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    };
    let mut names = word.split(|c: char| !c.is_alphanumeric() && !"-._".contains(c));
    word.contains("://") || has_scheme("http:") || has_scheme("https:") || names.any(is_host)
}

fn is_host(name: &str) -> bool {
    let labels: Vec<_> = name.split('.').filter(|label| !label.is_empty()).collect();
    let is_number = |label: &&str| label.bytes().all(|byte| byte.is_ascii_digit());
    // A program may take the start of `a.com.txt` for a link.
    let is_domain = |label: &&str| {
        label.starts_with(char::is_alphabetic)
            && label.chars().count() > 1
            && !FILE_ENDINGS.iter().any(|ending| label.eq_ignore_ascii_case(ending))
    };
    labels.len() == 4 && labels.iter().all(is_number) || labels.iter().skip(1).any(is_domain)
}

/// Whether this is one email address, and nothing else.
pub fn is_address(text: &str) -> bool {
    let is_plain = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || "._+-'".contains(c))
    };
    text.split_once('@').is_some_and(|(user, host)| is_plain(user) && is_plain(host))
}
