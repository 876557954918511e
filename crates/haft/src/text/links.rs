//! Finding what a reader's program might follow. It errs towards finding too much.

use super::{
    paths::decode,
    phrases::{is_separator, trim_punctuation},
};

/// Any other ending may be a top-level domain, as `md`, `rs` and `zip` are.
const FILE_ENDINGS: [&str; 24] = [
    "css", "csv", "doc", "docx", "gif", "htm", "html", "jpeg", "jpg", "js", "json", "log", "pdf",
    "png", "ppt", "pptx", "svg", "toml", "ts", "txt", "xls", "xlsx", "xml", "yaml",
];

/// Markdown and HTML can spell a link with these.
const CHARACTER_REFERENCES: [&str; 5] = ["&#", "&sol", "&bsol", "&colon", "&period"];
/// A browser takes these for dots. They also end Chinese and Japanese sentences.
const WIDE_DOTS: [char; 3] = ['。', '．', '｡'];

/// Each word that is a URL, or holds a host's name. That includes email addresses.
pub fn links(text: &str) -> impl Iterator<Item = &str> {
    let is_plain = |chunk: &str| chunk.bytes().all(|byte| byte.is_ascii_alphanumeric());
    text.split_whitespace().filter(move |chunk| !is_plain(chunk)).flat_map(|chunk| {
        let is_one_word = has_user_part(chunk);
        let words = chunk.split(move |c| !is_one_word && is_separator(c));
        words.map(trim_punctuation).filter(|word| is_link(word))
    })
}

/// In `https://a.test;@b.test` the host is the second, whatever comes before the `@`.
fn has_user_part(text: &str) -> bool {
    let mut authorities = text.split("//").skip(1).filter_map(|rest| rest.split('/').next());
    authorities.any(|authority| authority.contains('@'))
}

fn is_link(word: &str) -> bool {
    let mut word = decode(word).to_ascii_lowercase();
    if word.chars().all(|c| c.is_ascii() || WIDE_DOTS.contains(&c)) {
        word = word.replace(WIDE_DOTS, ".");
    }
    let has_both = |(before, after): (&str, &str)| !before.is_empty() && !after.is_empty();
    let mut names = word.split(|c: char| !c.is_alphanumeric() && !"-._".contains(c));
    word.trim_end_matches('/').contains("//")
        || ["http:", "https:"].iter().any(|scheme| word.starts_with(scheme))
        || word.split_once('@').is_some_and(has_both)
        || CHARACTER_REFERENCES.iter().any(|start| word.contains(start))
        || names.any(is_host)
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
