//! Which model a run talks to, at which address, and with whose key.

use std::{path::Path, sync::Arc};

use haft::{Model, provider::Api, text::quoted};
use serde::{Deserialize, Serialize};

use crate::{
    arguments::ModelOptions,
    failure::{Failure, Result},
    manifest::{Environment, Manifest},
};

const LOCAL: &str = "local";

/// Stored with each run. Text from the manifest is kept as written, with any `${NAME}` unread.
#[derive(Default, Serialize, Deserialize)]
pub struct Connection {
    model: String,
    address: Address,
}

/// An address and where it came from, which decides what key may go to it.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Address {
    #[default]
    Vendor,
    /// Without the address if that holds a password, so that it is read again.
    VendorVariable(Option<String>),
    Manifest(String),
    Flag(String),
}

impl Connection {
    pub fn choose(options: &ModelOptions, manifest: &Manifest) -> Result<Self> {
        let model =
            options.model.as_deref().map(Environment::escape).or_else(|| manifest.model.clone());
        let model = model.ok_or_else(|| {
            Failure::usage(format!(
                "no model is set; put `model` in the manifest, or pass --model. {}",
                choices()
            ))
        })?;
        if options.base_url.as_ref().is_some_and(|url| url.contains('@')) {
            return Err(Failure::usage(
                "--base-url is stored with the run, so it cannot hold a password; write base_url = \"${NAME}\" in the manifest",
            ));
        }
        let mut chosen = Self { model, address: Address::Vendor };
        let (api, name) = chosen.model(&mut manifest.environment.clone())?;
        let Some(api) = api else {
            // A path is stored whole, so that the run resumes from any folder.
            let folder =
                manifest.path.as_deref().and_then(Path::parent).filter(|_| options.model.is_none());
            if let Ok(path) = folder.unwrap_or(Path::new(".")).join(name).canonicalize() {
                chosen.model = Environment::escape(&format!("{LOCAL}:{}", path.display()));
            }
            return Ok(chosen);
        };
        let in_manifest = manifest.base_url.clone().filter(|_| is_for(manifest, api));
        chosen.address = (options.base_url.clone().map(Address::Flag))
            .or(in_manifest.map(Address::Manifest))
            .or_else(|| {
                api.base_url_from_env()
                    .map(|url| Address::VendorVariable(Some(url).filter(|url| !url.contains('@'))))
            })
            .unwrap_or_default();
        Ok(chosen)
    }

    /// The API, or `None` for the embedded model, and the model's name.
    pub fn model(&self, environment: &mut Environment) -> Result<(Option<Api>, String)> {
        parse_model(&environment.expand(&self.model).map_err(Failure::usage)?)
            .map_err(Failure::usage)
    }

    pub fn base_url(&self, api: Api, environment: &mut Environment) -> Result<String> {
        match &self.address {
            Address::Vendor => Ok(api.default_base_url().to_owned()),
            Address::VendorVariable(Some(url)) | Address::Flag(url) => Ok(url.clone()),
            Address::VendorVariable(None) => api.base_url_from_env().ok_or_else(|| {
                Failure::usage(
                    "this run took its address from a *_BASE_URL variable, which is not set",
                )
            }),
            Address::Manifest(written) => environment.expand(written).map_err(Failure::usage),
        }
    }

    pub fn connect(&self, manifest: &mut Manifest) -> Result<Arc<dyn Model>> {
        let (api, model) = self.model(&mut manifest.environment)?;
        let Some(api) = api else { return embedded(model) };
        let base_url = self.base_url(api, &mut manifest.environment)?;
        // The manifest may have changed since the run began, and its key may be for another server.
        let applies = is_for(manifest, api)
            && match &self.address {
                Address::Flag(_) => true,
                Address::Manifest(written) => manifest.base_url.as_ref() == Some(written),
                Address::Vendor | Address::VendorVariable(_) => manifest.base_url.is_none(),
            };
        let key = manifest.api_key.as_deref().filter(|_| applies);
        let mut provider = api.connect(&model, Some(&base_url), key)?.strict(manifest.strict);
        if key.is_none() && matches!(self.address, Address::VendorVariable(_)) {
            provider = provider.key_from_env()?;
        }
        if let Some(retries) = manifest.retries {
            provider = provider.retries(retries);
        }
        if let Some(timeout) = manifest.stall_timeout {
            provider = provider.stall_timeout(timeout);
        }
        if applies {
            for (name, value) in &manifest.headers {
                provider = provider.header(name, value)?;
            }
            provider = manifest
                .request
                .iter()
                .fold(provider, |provider, (name, value)| provider.field(name, value.clone()));
        }
        Ok(Arc::new(provider))
    }
}

/// Whether the manifest's address, key, headers and request fields are meant for this API.
fn is_for(manifest: &Manifest, api: Api) -> bool {
    let is_openai = |api| matches!(api, Api::OpenAi | Api::OpenAiChat);
    manifest.api.is_none_or(|own| own == api || is_openai(own) && is_openai(api))
}

#[cfg(feature = "local")]
fn embedded(name: String) -> Result<Arc<dyn Model>> {
    Ok(Arc::new(haft_local::Local::new(name)))
}

#[cfg(not(feature = "local"))]
fn embedded(_: String) -> Result<Arc<dyn Model>> {
    Err(Failure::usage("this haft was built without the feature `local`"))
}

pub fn parse_model(model: &str) -> std::result::Result<(Option<Api>, String), String> {
    let parsed = model.split_once(':').and_then(|(prefix, name)| {
        let api = if prefix.trim().eq_ignore_ascii_case(LOCAL) {
            None
        } else {
            Some(prefix.trim().parse().ok()?)
        };
        Some((api, name.trim().to_owned()))
    });
    parsed
        .filter(|(_, name)| !name.is_empty())
        .ok_or_else(|| format!("`{model}` is not a model. {}", choices()))
}

fn choices() -> String {
    let providers = quoted(Api::ALL.map(|api| format!("{api}:")));
    format!(
        "Write one of {providers} or `{LOCAL}:` and then its name, as in `anthropic:claude-sonnet-5-6`. \
         `{LOCAL}:HuggingFaceTB/SmolLM2-135M-Instruct` needs no key"
    )
}
