//! An HTTP request as a tool.

mod body;
mod encoding;
mod reply;
mod url;

use std::sync::Arc;

use haft::{Context, Effect, Output, Tool, ToolError, Value};
use reqwest::{
    Client, Method, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};

use crate::{Error, template::Template};
use body::BodyTemplate;
use encoding::Encoding;
use url::UrlTemplate;

const MAX_REDIRECTS: usize = 5;

/// A request to make for each call. `{name}` in the path, query, headers or body is replaced by
/// that argument, encoded for its place, so it cannot change the host or climb the path.
///
/// Arguments that no placeholder names go into the body for `POST`, `PUT` and `PATCH`, and
/// otherwise into the query, unless a body or a query is given here.
///
/// ```
/// use haft::{Effect, json};
///
/// let schema = json!({"properties": {"id": {"type": "string"}}, "required": ["id"]});
/// let tool = haft_tools::Http::new("GET", "https://api.example.com/orders/{id}")
///     .into_tool("get_order", "Fetches one order by its id.", Effect::Read, schema)?;
/// # Ok::<(), haft_tools::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Http {
    method: String,
    url: String,
    query: Vec<(String, String)>,
    headers: Vec<(String, String)>,
    body: Option<Value>,
}

impl Http {
    /// A method and a URL template.
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            method: method.into(),
            url: url.into(),
            query: Vec::new(),
            headers: Vec::new(),
            body: None,
        }
    }

    /// Adds a query parameter, which is left out if its argument is absent.
    pub fn query(mut self, name: impl Into<String>, template: impl Into<String>) -> Self {
        self.query.push((name.into(), template.into()));
        self
    }

    /// Adds a header, which is left out if its argument is absent. JSON is expected in reply
    /// unless an `Accept` header says otherwise.
    pub fn header(mut self, name: impl Into<String>, template: impl Into<String>) -> Self {
        self.headers.push((name.into(), template.into()));
        self
    }

    /// The body. A string that is just `{name}` becomes that argument, with its type. It is sent
    /// as JSON, unless a `Content-Type` header names a form, XML or text.
    pub fn body(self, template: Value) -> Self {
        Self { body: Some(template), ..self }
    }

    /// Makes the tool, whose results are untrusted.
    pub fn into_tool(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
        effect: Effect,
        parameters: Value,
    ) -> Result<Tool, Error> {
        let binding = format!("{} {}", self.method, haft::http::without_credentials(&self.url));
        let endpoint = Arc::new(self.compile(effect, &parameters)?);
        let handler = move |arguments, context| Arc::clone(&endpoint).call(arguments, context);
        Ok(Tool::new(name, description, effect, parameters, handler).binding(binding))
    }

    fn compile(self, effect: Effect, parameters: &Value) -> Result<Endpoint, Error> {
        let method = Method::from_bytes(self.method.to_ascii_uppercase().as_bytes());
        let method = method
            .map_err(|_| Error::Invalid(format!("`{}` is not an HTTP method", self.method)))?;
        if effect == Effect::Read && [Method::PUT, Method::PATCH, Method::DELETE].contains(&method)
        {
            return Err(Error::Invalid(format!(
                "{method} changes something, so its effect cannot be \"read\""
            )));
        }
        let url = UrlTemplate::parse(&self.url, &self.query, parameters)?;
        let header = |(name, template): &(String, String)| {
            let invalid = |_| Error::Invalid(format!("`{name}` is not a header's name"));
            Ok((
                HeaderName::try_from(name).map_err(invalid)?,
                Template::parse(template, parameters)?,
            ))
        };
        let headers: Vec<_> = self.headers.iter().map(header).collect::<Result<_, Error>>()?;
        let body =
            self.body.as_ref().map(|body| BodyTemplate::parse(body, parameters)).transpose()?;

        let templates = url.templates().chain(headers.iter().map(|(_, template)| template));
        let placed = templates.flat_map(Template::arguments).map(str::to_owned).collect();
        let rest = match (&body, [Method::POST, Method::PUT, Method::PATCH].contains(&method)) {
            (None, true) => Rest::Body,
            (None, false) if self.query.is_empty() => Rest::Query,
            _ => Rest::Unused,
        };
        let content_type =
            self.headers.iter().find(|(name, _)| CONTENT_TYPE == name.to_lowercase().as_str());
        let encoding = content_type.map_or(Ok(Encoding::Json), |(_, value)| Encoding::of(value))?;
        let is_one_string = matches!(body, Some(BodyTemplate::Text(_)));
        if matches!(encoding, Encoding::Xml | Encoding::Text)
            && !is_one_string
            && (body.is_some() || rest == Rest::Body)
        {
            return Err(Error::Invalid("with this Content-Type, `body` must be one string".into()));
        }
        let origin = url.origin.origin();
        let only_fetches = method.is_safe();
        let redirects = Policy::custom(move |attempt| {
            // After these two a client drops the body and sends a GET, which is another request.
            let changes_method = !only_fetches
                && matches!(attempt.status(), StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND);
            let is_near =
                attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS;
            if is_near && !changes_method { attempt.follow() } else { attempt.stop() }
        });
        let client = haft::http::client_for(&url.origin).redirect(redirects).referer(false);
        let client = client.gzip(true).brotli(true).deflate(true).build();
        let client = client.map_err(|error| Error::Invalid(haft::text::with_causes(&error)))?;
        Ok(Endpoint { client, method, url, headers, body, encoding, placed, rest })
    }
}

// The URL and headers may hold a key.
impl std::fmt::Debug for Http {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Http").field("method", &self.method).finish_non_exhaustive()
    }
}

struct Endpoint {
    client: Client,
    method: Method,
    url: UrlTemplate,
    headers: Vec<(HeaderName, Template)>,
    body: Option<BodyTemplate>,
    encoding: Encoding,
    /// The arguments that placeholders name, and where the others go.
    placed: Vec<String>,
    rest: Rest,
}

#[derive(PartialEq)]
enum Rest {
    Body,
    Query,
    Unused,
}

impl Endpoint {
    async fn call(
        self: Arc<Self>,
        arguments: Value,
        context: Context,
    ) -> Result<Output, ToolError> {
        let mut rest = arguments.as_object().cloned().unwrap_or_default();
        rest.retain(|name, _| !self.placed.contains(name));
        let url = self.url.render(
            &arguments,
            context.caller(),
            (self.rest == Rest::Query).then_some(&rest),
        )?;
        let body = match &self.body {
            Some(template) => template.render_as(self.encoding, &arguments, context.caller())?,
            None => (self.rest == Rest::Body).then_some(rest.into()),
        };
        let mut headers = self.render_headers(&arguments, &context)?;
        let accept = headers
            .entry(ACCEPT)
            .or_insert(HeaderValue::from_static("application/json, */*;q=0.5"));
        let expects_json =
            accept.to_str().is_ok_and(|accept| accept.contains("json") && !accept.contains("html"));

        let mut request = self.client.request(self.method.clone(), url.clone());
        if let Some(body) = body {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            if self.encoding == Encoding::Multipart {
                // The one that is sent also names the boundary.
                headers.remove(CONTENT_TYPE);
            }
            request = self.encoding.write(request, body);
        }
        let response = request.headers(headers).send().await;
        let reached = response.as_ref().map_or_else(|error| error.url(), |reply| Some(reply.url()));
        let redirected = reached
            .is_some_and(|reached| (reached.path(), reached.query()) != (url.path(), url.query()));
        let outcome = reply::read(response, expects_json, &context).await;
        if redirected && context.tool().effect != Effect::Read {
            // The write may have been done before the page that it led to failed.
            return outcome.map_err(|error| ToolError::cut_short(error.message().into_owned()));
        }
        outcome
    }

    fn render_headers(&self, arguments: &Value, context: &Context) -> Result<HeaderMap, ToolError> {
        let mut headers = HeaderMap::new();
        for (name, template) in &self.headers {
            let Some(value) = template.render_plain(arguments, context.caller())? else { continue };
            let invalid = |_| {
                ToolError::new(format!(
                    "The header `{name}` must not hold a line break or a control character."
                ))
            };
            let mut value = HeaderValue::try_from(value).map_err(invalid)?;
            value.set_sensitive(true);
            headers.append(name, value);
        }
        Ok(headers)
    }
}
