//! Reads what a manifest says about its model, its fallbacks and their prices.

use haft::model::Price;
use toml::Spanned;

use crate::{
    Loader,
    connection::parse_model,
    environment::shown_json,
    fault::{At, Fault},
    format,
    options::ModelSettings,
    values::NameOrTable,
};

/// An outage should not be waited out while another model stands by.
const RETRIES_BEFORE_FALLBACK: u32 = 2;

/// The model, and its fallbacks. Each has its own address, key, headers and request fields.
pub fn read_models(
    file: &mut format::File,
    loader: &mut Loader,
) -> Result<(ModelSettings, Vec<ModelSettings>), Fault> {
    let server_history = match &file.history {
        None => false,
        Some(text) if text.get_ref().eq_ignore_ascii_case("client") => false,
        Some(text) if text.get_ref().eq_ignore_ascii_case("server") => true,
        Some(text) => return Err("`history` is \"client\" or \"server\"").at(text),
    };
    let shared = ModelSettings {
        max_tokens: file.max_tokens.map(Into::into),
        parallel_calls: file.parallel_calls,
        retries: file.retries,
        stall_timeout: file.stall_timeout.map(|interval| interval.0),
        strict: file.strict,
        server_history,
        ..ModelSettings::default()
    };
    let own = Endpoint {
        model: file.model.as_ref(),
        base_url: file.base_url.as_ref(),
        api_key: file.api_key.as_ref(),
        headers: &file.headers,
        request: file.request.as_ref(),
    };
    let mut models = vec![own.read("api_key", &shared, loader)?];
    for (written, number) in std::mem::take(&mut file.fallback).into_iter().zip(1..) {
        let span = written.span();
        let table = match written.into_inner() {
            NameOrTable::Table(table) => table,
            NameOrTable::Name(name) => format::Fallback {
                model: Spanned::new(span, name),
                base_url: None,
                api_key: None,
                headers: Default::default(),
                request: None,
            },
        };
        let endpoint = Endpoint {
            model: Some(&table.model),
            base_url: table.base_url.as_ref(),
            api_key: table.api_key.as_ref(),
            headers: &table.headers,
            request: table.request.as_ref(),
        };
        let mut fallback =
            endpoint.read(&format!("api_key of fallback {number}"), &shared, loader)?;
        fallback.server_history &= fallback.api.is_some_and(|api| api.can_keep_history());
        if let Some(before) = models.last_mut() {
            before.retries.get_or_insert(RETRIES_BEFORE_FALLBACK);
        }
        models.push(fallback);
    }
    let first = models.remove(0);
    if let Some((history, model)) = file.history.as_ref().zip(first.api)
        && first.server_history
        && !model.can_keep_history()
    {
        let reason = format!("`{model}:` servers keep no history; `anthropic:` and `openai:` do");
        return Err(reason).at(history);
    }
    Ok((first, models))
}

struct Endpoint<'a> {
    model: Option<&'a format::Text>,
    base_url: Option<&'a format::Text>,
    api_key: Option<&'a format::Text>,
    headers: &'a indexmap::IndexMap<String, format::Text>,
    request: Option<&'a Spanned<serde_json::Map<String, haft::Value>>>,
}

impl Endpoint<'_> {
    fn read(
        &self,
        key_label: &str,
        shared: &ModelSettings,
        loader: &mut Loader,
    ) -> Result<ModelSettings, Fault> {
        let mut api = None;
        if let Some(model) = self.model {
            api = parse_model(&loader.expand(model)?).at(model)?.0;
        }
        if let Some(url) = self.base_url {
            loader.expand(url)?;
        }
        let api_key = self.api_key.map(|key| loader.expand(key)).transpose()?;
        if let Some(key) = &api_key {
            loader.environment.note(key_label, "api_key", key);
        }
        Ok(ModelSettings {
            name: self.model.map(|name| name.get_ref().clone()),
            base_url: self.base_url.map(|url| url.get_ref().clone()),
            api,
            api_key,
            headers: loader.headers(self.headers)?,
            request: self.request.map(shown_json).transpose()?.unwrap_or_default(),
            ..shared.clone()
        })
    }
}

/// By each model's id.
pub fn read_prices(file: &format::File) -> Result<Vec<(String, Price)>, Fault> {
    let mut prices = Vec::new();
    for (model, price) in &file.prices {
        let (api, name) = parse_model(model.get_ref()).at(model)?;
        if !price.is_valid() {
            return Err("a price must be numbers, and none negative").at(model);
        }
        prices.push((api.map_or_else(|| name.clone(), |api| format!("{api}:{name}")), *price));
    }
    Ok(prices)
}
