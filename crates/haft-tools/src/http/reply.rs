//! Turns a reply into a result.

use encoding_rs::{Encoding, UTF_8};
use haft::{Context, Image, Output, Payload, ToolError, text::with_causes};
use mime::Mime;
use reqwest::{
    Response, StatusCode,
    header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue},
};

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
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    let content_type = header(CONTENT_TYPE).and_then(|text| text.parse::<Mime>().ok());
    let content_type = content_type.unwrap_or(mime::APPLICATION_OCTET_STREAM);
    // The client takes this header away when it decodes.
    if let Some(encoding) = header(CONTENT_ENCODING).filter(|it| ["zstd", "compress"].contains(it))
    {
        let text = format!("HTTP {status}, but the reply is compressed with {encoding}, unasked.");
        return Err(ToolError::cut_short(text));
    }
    let pointers = pointers(response.headers());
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

    let media_type = content_type.essence_str();
    if status.is_success() && media_type.starts_with("image/") && !media_type.contains("svg") {
        return Ok(Image::new(media_type, bytes).into());
    }
    let charset = content_type.get_param(mime::CHARSET);
    let charset = charset.and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
    let (text, ..) = charset.unwrap_or(UTF_8).decode(&bytes);
    let start = text.trim_start().chars().take(15).collect::<String>().to_ascii_lowercase();
    let is_page = start.starts_with("<!doctype html")
        || start.starts_with("<html")
        || media_type.contains("html") && start.starts_with('<');
    if status.is_success() && !(is_page && expects_json) {
        let body = if text.contains('\0') {
            format!("[{} bytes of {media_type}, which is not text.]", bytes.len())
        } else {
            text.into_owned()
        };
        if pointers.is_empty() {
            return Ok(body.into());
        }
        // `returns` is then held to the value, and not to the text with its last lines.
        let structured =
            context.tool().returns.as_ref().and_then(|_| serde_json::from_str(&body).ok());
        let output = Output::from(body).and(pointers);
        return Ok(match structured {
            Some(_) => output.with_payload(Payload { structured, blocks: Vec::new() }),
            None => output,
        });
    }

    let useful =
        context.mask(&if is_page { words_of(&text) } else { text.trim().to_owned() }).into_owned();
    let report = |what: &str| {
        Output::from(format!("HTTP {status}{what}"))
            .and(haft::text::shorten(&useful, MAX_ERROR))
            .and(pointers.as_str())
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

/// The headers that say where to go on, each on a line in brackets.
fn pointers(headers: &HeaderMap) -> String {
    let is_pointer = |name: &str| {
        ["link", "location", "content-range", "retry-after"].contains(&name)
            || ["next", "page", "cursor", "total", "continuation"]
                .iter()
                .any(|word| name.split('-').any(|part| part.trim_end_matches('s') == *word))
    };
    let shown = headers.iter().filter(|(name, _)| is_pointer(name.as_str()));
    let line = |(name, value): (_, &HeaderValue)| {
        format!("[{name}: {}]", String::from_utf8_lossy(value.as_bytes()))
    };
    shown.map(line).collect::<Vec<_>>().join("\n")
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
