//! Where a text leads if it is taken for a path or a URL.

/// Whether [`normalise`] or [`decode`] could change it.
pub fn may_be_indirect(text: &str) -> bool {
    let path = &text[origin_length(text)..];
    path.contains(['\\', '%'])
        || path.contains("//")
        || path.split('/').any(|step| step == "." || step == "..")
        || cleaned_url(text).is_some()
}

/// A URL without the characters that a parser drops, if it has any.
fn cleaned_url(text: &str) -> Option<String> {
    const DROPPED: [char; 3] = ['\t', '\r', '\n'];
    let trimmed = text.trim_matches(|c| c <= ' ');
    let has_any = trimmed.len() < text.len() || text.contains(DROPPED);
    has_any.then(|| trimmed.replace(DROPPED, "")).filter(|url| origin_length(url) > 0)
}

/// As a server would read it, which may take these for dots and slashes.
pub fn decode(text: &str) -> String {
    let mut text = cleaned_url(text).as_deref().unwrap_or(text).replace('\\', "/");
    if !text.contains('%') {
        return text;
    }
    for (escape, plain) in [("%2e", "."), ("%2f", "/"), ("%5c", "/")] {
        text = text.replace(escape, plain).replace(&escape.to_ascii_uppercase(), plain);
    }
    text
}

/// Without empty steps, `.`, or a `..` that has a step to undo.
pub fn normalise(text: &str) -> String {
    let (origin, rest) = text.split_at(origin_length(text));
    let query_start = rest.find(['?', '#']).filter(|_| !origin.is_empty());
    let (path, query) = rest.split_at(query_start.unwrap_or(rest.len()));
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut steps = Vec::new();
    for step in path.split('/') {
        match step {
            "" | "." => {}
            ".." if steps.last().is_some_and(|last| *last != "..") => _ = steps.pop(),
            ".." if !root.is_empty() => {}
            step => steps.push(step),
        }
    }
    let end = if path.ends_with('/') && !steps.is_empty() { "/" } else { "" };
    [origin, root, &steps.join("/"), end, query].concat()
}

/// That of a URL's scheme and host, or 0.
fn origin_length(text: &str) -> usize {
    match text.split_once("://") {
        Some((scheme, rest)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            scheme.len() + 3 + rest.find(['/', '\\', '?', '#']).unwrap_or(rest.len())
        }
        _ => 0,
    }
}
