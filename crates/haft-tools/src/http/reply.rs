//! Turns a reply into a result.

use encoding_rs::{Encoding, UTF_8};
use haft::{Context, Image, Output, ToolError, text::with_causes};
use reqwest::{Response, StatusCode, header::CONTENT_TYPE};

const MAX_BYTES: usize = 16 << 20;
/// How much of an error's body the model is given, in characters.
const MAX_ERROR: usize = 2000;

pub async fn read(
    response: reqwest::Result<Response>,
    expects_json: bool,
    context: &Context,
) -> Result<Output, ToolError> {
    let mut response = response.map_err(connection_failure)?;
    let status = response.status();
    let content_type = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
        .to_ascii_lowercase();
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(connection_failure)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_BYTES {
            return Err(ToolError::cut_short(format!(
                "HTTP {status}, but the reply is larger than {} MiB. Ask for less.",
                MAX_BYTES >> 20
            )));
        }
    }

    let (media_type, options) = content_type.split_once(';').unwrap_or((&content_type, ""));
    if status.is_success() && media_type.starts_with("image/") && !media_type.contains("svg") {
        return Ok(Image::new(media_type.trim(), bytes).into());
    }
    let charset = options
        .split_once("charset=")
        .and_then(|(_, label)| Encoding::for_label(label.trim_matches(['"', ' ']).as_bytes()));
    let (text, ..) = charset.unwrap_or(UTF_8).decode(&bytes);
    let start = text.trim_start().chars().take(15).collect::<String>().to_ascii_lowercase();
    let is_page = start.starts_with("<!doctype html")
        || start.starts_with("<html")
        || media_type.contains("html") && start.starts_with('<');
    if status.is_success() && !(is_page && expects_json) {
        return Ok(if text.contains('\0') {
            format!("[{} bytes of {media_type}, which is not text.]", bytes.len())
        } else {
            text.into_owned()
        }
        .into());
    }

    let useful =
        context.mask(&if is_page { words_of(&text) } else { text.trim().to_owned() }).into_owned();
    let report = |what: &str| {
        Output::from(format!("HTTP {status}{what}")).and(haft::text::shorten(&useful, MAX_ERROR))
    };
    Err(match status {
        // For a write, none of these says whether it took effect.
        _ if status.is_success() => ToolError::cut_short(report(
            ", but with a web page where JSON was expected, such as a sign-in page:",
        )),
        _ if status.is_redirection() => ToolError::cut_short(report(
            ": a redirect to another origin, to another method or too far, which was not followed.",
        )),
        StatusCode::NOT_IMPLEMENTED => ToolError::new(report("")),
        _ if status.is_server_error() => ToolError::cut_short(report("")),
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => {
            ToolError::transient(report(""))
        }
        _ => ToolError::new(report("")),
    })
}

fn connection_failure(error: reqwest::Error) -> ToolError {
    let never_sent = error.is_connect();
    // The URL may hold a key.
    let message = format!("The request failed: {}", with_causes(&error.without_url()));
    if never_sent { ToolError::transient(message) } else { ToolError::cut_short(message) }
}

/// A rough reading of an error page: the text between its tags, without scripts and styles.
fn words_of(page: &str) -> String {
    let is_code = |tag: &str| {
        ["script", "style"].iter().any(|name| tag.to_ascii_lowercase().starts_with(name))
    };
    let texts =
        page.split('<').filter_map(|piece| piece.split_once('>')).filter(|(tag, _)| !is_code(tag));
    texts.flat_map(|(_, text)| text.split_whitespace()).collect::<Vec<_>>().join(" ")
}
