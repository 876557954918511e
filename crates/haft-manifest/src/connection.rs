//! Which model a run talks to, at which address, and with whose key.

use std::{path::Path, sync::Arc};

use haft::{Model, provider::Api, text::quoted};
use serde::{Deserialize, Serialize};

use crate::{Environment, Error, Project, RunOptions, error::Result, options::ModelSettings};

const LOCAL: &str = "local";

/// Stored with each run. Text from the manifest is kept as written, with any `${NAME}` unread.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Connection {
    model: String,
    address: Address,
    /// The API that the run began with, once its model has been changed. A manifest that names no
    /// model has its key for that one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first_api: Option<String>,
    /// Whether its settings are those of the entry in `fallback` that has its name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_fallback: bool,
}

/// An address and where it came from, which decides what key may go to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    pub fn choose(options: &RunOptions, project: &Project) -> Result<Self> {
        let model = options
            .model
            .as_deref()
            .map(Environment::escape)
            .or_else(|| project.model.name.clone());
        let model = model.ok_or_else(|| {
            Error::invalid(format!(
                "no model is set; put `model` in the manifest, or pass --model. {}",
                choices()
            ))
        })?;
        if options.base_url.as_ref().is_some_and(|url| url.contains('@')) {
            return Err(Error::invalid(
                "--base-url is stored with the run, so it cannot hold a password; write base_url = \"${NAME}\" in the manifest",
            ));
        }
        let mut chosen = Self { model, ..Self::default() };
        let (api, name) = chosen.model(&mut project.environment.clone())?;
        let Some(api) = api else {
            // A path is stored whole, so that the run resumes from any folder.
            let folder =
                project.path.as_deref().and_then(Path::parent).filter(|_| options.model.is_none());
            if let Ok(path) = folder.unwrap_or(Path::new(".")).join(name).canonicalize() {
                chosen.model = Environment::escape(&format!("{LOCAL}:{}", path.display()));
            }
            return Ok(chosen);
        };
        let in_manifest = project.model.base_url.clone().filter(|_| is_for(&project.model, api));
        chosen.address = (options.base_url.clone().map(Address::Flag))
            .or(in_manifest.map(Address::Manifest))
            .or_else(|| {
                api.base_url_from_env()
                    .map(|url| Address::VendorVariable(Some(url).filter(|url| !url.contains('@'))))
            })
            .unwrap_or_default();
        Ok(chosen)
    }

    /// To another model or address. An address from a flag stays for models of the same API.
    pub fn changed(&self, options: &RunOptions, project: &Project) -> Result<Self> {
        let mut project = project.clone();
        let (api, _) = self.model(&mut project.environment)?;
        let name = options.model.as_deref().map(Environment::escape).unwrap_or_default();
        let first_api = self.first_api.clone().or(api.map(|api| api.to_string()));
        let is_fallback = options.base_url.is_none()
            && project.model.name.as_ref() != Some(&name)
            && fallback_named(&project, &name).is_some();
        let mut changed = Self { model: name, address: Address::Vendor, first_api, is_fallback };
        project.model = changed.settings(&project);
        let chosen = Self::choose(options, &project)?;
        changed.model = chosen.model;
        changed.address = chosen.address;
        let (new_api, _) = changed.model(&mut project.environment)?;
        let keeps_api = api.zip(new_api).is_some_and(|(old, new)| is_same_vendor(old, new));
        let is_placed = options.base_url.is_some() || changed.is_fallback;
        if keeps_api && !is_placed && matches!(self.address, Address::Flag(_)) {
            changed.address = self.address.clone();
        }
        Ok(changed)
    }

    fn settings(&self, project: &Project) -> ModelSettings {
        let entry = fallback_named(project, &self.model).filter(|_| self.is_fallback);
        let mut settings = entry.unwrap_or(&project.model).clone();
        settings.api = settings.api.or_else(|| self.first_api.as_ref()?.parse().ok());
        settings
    }

    /// The API, or `None` for the embedded model, and the model's name.
    pub fn model(&self, environment: &mut Environment) -> Result<(Option<Api>, String)> {
        parse_model(&self.name(environment)?).map_err(Error::invalid)
    }

    /// As `PROVIDER:NAME`.
    pub fn name(&self, environment: &mut Environment) -> Result<String> {
        environment.expand(&self.model).map_err(Error::invalid)
    }

    pub fn base_url(&self, api: Api, environment: &mut Environment) -> Result<String> {
        match &self.address {
            Address::Vendor => Ok(api.default_base_url().to_owned()),
            Address::VendorVariable(Some(url)) | Address::Flag(url) => Ok(url.clone()),
            Address::VendorVariable(None) => api.base_url_from_env().ok_or_else(|| {
                Error::invalid(
                    "this run took its address from a *_BASE_URL variable, which is not set",
                )
            }),
            Address::Manifest(written) => environment.expand(written).map_err(Error::invalid),
        }
    }

    pub fn connect(&self, project: &mut Project) -> Result<Arc<dyn Model>> {
        let (api, model) = self.model(&mut project.environment)?;
        let Some(api) = api else { return embedded(model) };
        let base_url = self.base_url(api, &mut project.environment)?;
        let settings = self.settings(project);
        // The manifest may have changed since the run began, and its key may be for another server.
        let applies = is_for(&settings, api)
            && match &self.address {
                Address::Flag(_) => true,
                Address::Manifest(written) => settings.base_url.as_ref() == Some(written),
                Address::Vendor | Address::VendorVariable(_) => settings.base_url.is_none(),
            };
        let key = settings.api_key.as_deref().filter(|_| applies);
        let mut provider =
            api.connect(&model, Some(&base_url), key)?.strict(settings.strict.unwrap_or(true));
        if key.is_none() && matches!(self.address, Address::VendorVariable(_)) {
            provider = provider.key_from_env()?;
        }
        if settings.server_history && api.can_keep_history() {
            provider = provider.server_history()?;
        }
        if let Some(retries) = settings.retries {
            provider = provider.retries(retries);
        }
        if let Some(timeout) = settings.stall_timeout {
            provider = provider.stall_timeout(timeout);
        }
        if applies {
            for (name, value) in &settings.headers {
                provider = provider.header(name, value)?;
            }
            for (name, value) in &settings.request {
                provider = provider.field(name, value.clone());
            }
        }
        Ok(Arc::new(provider))
    }
}

fn fallback_named<'a>(project: &'a Project, model: &str) -> Option<&'a ModelSettings> {
    project.fallbacks.iter().find(|entry| entry.name.as_deref() == Some(model))
}

/// Whether the manifest's address, key, headers and request fields are meant for this API.
fn is_for(settings: &ModelSettings, api: Api) -> bool {
    settings.api.is_none_or(|own| is_same_vendor(own, api))
}

fn is_same_vendor(one: Api, other: Api) -> bool {
    let is_openai = |api| matches!(api, Api::OpenAi | Api::OpenAiChat);
    one == other || is_openai(one) && is_openai(other)
}

#[cfg(feature = "local")]
fn embedded(name: String) -> Result<Arc<dyn Model>> {
    Ok(Arc::new(haft_local::Local::new(name)))
}

#[cfg(not(feature = "local"))]
fn embedded(_: String) -> Result<Arc<dyn Model>> {
    Err(Error::invalid("this haft was built without the feature `local`"))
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
         `{LOCAL}:ibm-granite/granite-4.0-350m` needs no key"
    )
}
