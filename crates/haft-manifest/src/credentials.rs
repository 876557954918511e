//! Tells a credential from a setting, by its name and by how it looks.

use haft::{Value, search::words};
use percent_encoding::percent_decode_str;

/// A shorter key is a placeholder, such as `none`.
const MIN_KEY: usize = 8;
const MIN_PASSWORD: usize = 3;
const MIN_RANDOM: usize = 16;

/// A word of a name counts if it ends in one of these, as `PGPASSWORD` does.
const PASSWORD_ENDINGS: [&str; 3] = ["password", "passwd", "passphrase"];
const PASSWORD_WORDS: [&str; 4] = ["pass", "pwd", "pw", "pin"];
const KEY_ENDINGS: [&str; 6] = ["token", "secret", "apikey", "credential", "credentials", "cookie"];
const KEY_WORDS: [&str; 9] =
    ["key", "auth", "authorization", "bearer", "pat", "jwt", "sig", "signature", "salt"];
/// A name that ends in one of these says something about a credential, and is not one.
const SETTING_WORDS: [&str; 24] = [
    "file", "path", "dir", "url", "uri", "endpoint", "host", "domain", "name", "id", "user",
    "username", "type", "mode", "method", "provider", "header", "scope", "length", "limit", "ttl",
    "region", "sha", "commit",
];
/// Before `key`, these mean a column or a label.
const PLAIN_KEYS: [&str; 6] = ["sort", "partition", "primary", "project", "space", "cache"];
const SWITCHES: [&str; 7] = ["true", "false", "yes", "off", "none", "null", "required"];

/// A credential inside a longer value.
pub struct Part {
    /// Such as `password`, or the name of a field.
    pub kind: String,
    pub text: String,
}

/// Whether all of `value` is a credential.
pub fn is_credential(name: &str, value: &str) -> bool {
    if value.contains("PRIVATE KEY-----") {
        return true;
    }
    if SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch)) {
        return false;
    }
    let words = words(name).filter(|word| !word.starts_with(char::is_numeric));
    let words: Vec<_> = words.map(str::to_lowercase).collect();
    let is_one_of = |word: &String, whole: &[&str], endings: &[&str]| {
        whole.contains(&word.as_str()) || endings.iter().any(|ending| word.ends_with(ending))
    };
    let is_password = |word| is_one_of(word, &PASSWORD_WORDS, &PASSWORD_ENDINGS);
    let is_key = |word| is_one_of(word, &KEY_WORDS, &KEY_ENDINGS);
    let Some(last) = words.last().filter(|_| !is_path(value)) else { return false };
    if is_one_of(last, &SETTING_WORDS, &[]) {
        return words.iter().any(is_key) && looks_random(value);
    }
    // As in `TOKEN_EXPIRY=86400000`, or `key=population`.
    if is_plain(value) && (words == ["key"] || !(is_password(last) || is_key(last))) {
        return false;
    }
    let is_label = words.iter().any(|word| is_one_of(word, &PLAIN_KEYS, &[]));
    (words.iter().any(is_password) && value.len() >= MIN_PASSWORD)
        || (words.iter().any(is_key) && !is_label && value.len() >= MIN_KEY)
        || looks_random(value)
}

/// The credentials inside a header's value, a URL, a connection string or a JSON object.
pub fn parts(value: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    if let Ok(Value::Object(fields)) = serde_json::from_str(value) {
        for (name, field) in &fields {
            let text = field.as_str().map_or_else(|| field.to_string(), Into::into);
            parts.extend(whole_or_parts(name, &text));
        }
    } else if let Some((scheme, token)) = value.split_once(' ')
        && ["bearer", "basic", "token"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
    {
        parts.extend(is_credential("token", token).then(|| part("token", token)));
    } else {
        parts.extend(in_address(value));
        let random = path_of(value).split(['/', ':']).filter(|step| looks_random(step));
        parts.extend(random.map(|step| part("token", step)));
    }
    parts
}

/// `value` if it is a credential, and otherwise those inside it.
pub fn whole_or_parts(name: &str, value: &str) -> Vec<Part> {
    match parts(value) {
        none if none.is_empty() && is_credential(name, value) => vec![part(name, value)],
        parts => parts,
    }
}

/// The password and the named credentials of a URL or a connection string.
pub fn in_address(address: &str) -> Vec<Part> {
    let mut parts = Vec::from_iter(login_of(address));
    for (name, value) in address.split(['?', '&', ';', ' ']).filter_map(|it| it.split_once('=')) {
        let value = value.trim_matches(['"', '\'']);
        if !name.contains('/') && is_credential(name, value) {
            parts.push(part(name, value));
        }
    }
    let decoded: Vec<_> = parts
        .iter()
        .filter(|found| found.text.contains('%'))
        .map(|found| part(&found.kind, &percent_decode_str(&found.text).decode_utf8_lossy()))
        .collect();
    parts.extend(decoded);
    parts
}

fn login_of(address: &str) -> Option<Part> {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    let (login, _) = rest.split('?').next()?.rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    if user.contains(['/', ' ']) || is_port || address.starts_with("mailto:") {
        return None;
    }
    if password.is_empty() || looks_random(user) && !looks_random(password) {
        return looks_random(user).then(|| part("token", user));
    }
    // One such as `postgres`, which is also the user or the scheme, is masked only in its place.
    if password.len() < MIN_PASSWORD || address.matches(password).count() > 1 {
        return Some(part("login", &format!("{login}@")));
    }
    Some(part("password", password))
}

fn path_of(address: &str) -> &str {
    let path = || address.split_once("://")?.1.split_once('/')?.1.split('?').next();
    path().unwrap_or_default()
}

/// Whether it is a number, a word or a host.
fn is_plain(value: &str) -> bool {
    let is_word = value.len() < MIN_RANDOM && value.chars().all(char::is_alphabetic);
    let is_host = value
        .rsplit_once('.')
        .is_some_and(|(_, end)| end.len() <= 8 && end.chars().all(|c| c.is_ascii_lowercase()));
    is_word || is_host || value.parse::<u64>().is_ok()
}

/// Some keys begin with a slash, but those hold no short word between two.
fn is_path(value: &str) -> bool {
    let starts_like_one = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start));
    let is_word = |step: &str| step.len() > 1 && step.bytes().all(|b| b.is_ascii_lowercase());
    starts_like_one && value.split(['/', '.']).any(is_word)
}

/// Whether it is one token, with a long run of letters and digits that no word would have.
fn looks_random(value: &str) -> bool {
    let is_token = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_+/=.~".contains(c));
    let is_host_or_folder = value.contains(['.', '/']) && !value.contains(char::is_uppercase);
    let is_jumbled = |run: &str| {
        let changes = |one: &u8, next: &u8| {
            one.is_ascii_digit() != next.is_ascii_digit()
                || (one.is_ascii_lowercase() && next.is_ascii_uppercase())
        };
        let pairs = run.as_bytes().windows(2);
        run.len() >= MIN_RANDOM && pairs.filter(|it| changes(&it[0], &it[1])).count() >= 5
    };
    is_token && !is_host_or_folder && value.split(['-', '_', '.']).any(is_jumbled)
}

fn part(kind: &str, text: &str) -> Part {
    Part { kind: kind.to_owned(), text: text.to_owned() }
}
