//! Finds a model's files, on disk or at Hugging Face.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{Error, hub::Repository};

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

pub enum Source {
    Gguf(PathBuf),
    Safetensors(Box<Files>),
}

pub struct Files {
    pub config: Value,
    pub tokenizer: PathBuf,
    pub tokenizer_config: Value,
    pub template: String,
    pub weights: Vec<PathBuf>,
}

enum Place {
    Folder(PathBuf),
    Repository(Repository),
}

impl Source {
    pub async fn find(name: &str) -> Result<Self, Error> {
        let path = Path::new(name);
        let is_word = |part: &&str| part.starts_with(|c: char| c.is_ascii_alphanumeric());
        match name.split('/').collect::<Vec<_>>().as_slice() {
            _ if path.is_file() => Ok(Self::Gguf(path.into())),
            _ if path.is_dir() => Self::in_folder(path).await,
            parts if !parts.iter().all(is_word) => Err(Error::NotFound(name.into())),
            [_, _] => Self::safetensors(&Place::Repository(Repository::new(name.into()))).await,
            [owner, repository, file @ ..] if name.ends_with(".gguf") => {
                Place::Repository(Repository::new(format!("{owner}/{repository}")))
                    .get(&file.join("/"))
                    .await
                    .map(Self::Gguf)
            }
            _ => Err(Error::NotFound(name.into())),
        }
    }

    async fn in_folder(folder: &Path) -> Result<Self, Error> {
        let files = std::fs::read_dir(folder)
            .map_err(Error::file(folder))?
            .flatten()
            .map(|entry| entry.path());
        let mut ggufs: Vec<_> =
            files.filter(|file| file.extension().is_some_and(|kind| kind == "gguf")).collect();
        match ggufs.len() {
            1 if !folder.join("config.json").exists() => Ok(Self::Gguf(ggufs.remove(0))),
            _ => Self::safetensors(&Place::Folder(folder.into())).await,
        }
    }

    async fn safetensors(place: &Place) -> Result<Self, Error> {
        let config = place.json("config.json").await?;
        // Before gigabytes are fetched for nothing.
        crate::config::shape_from_config(&config)?;
        let tokenizer_config = place.json("tokenizer_config.json").await?;
        let template = match tokenizer_config["chat_template"].as_str() {
            Some(template) => template.to_owned(),
            None => place.text("chat_template.jinja").await?,
        };
        let tokenizer = place.get("tokenizer.json").await?;
        let weights = place.weights().await?;
        let files = Files { config, tokenizer, tokenizer_config, template, weights };
        Ok(Self::Safetensors(Box::new(files)))
    }
}

impl Place {
    fn present(&self, file: &str) -> Option<PathBuf> {
        match self {
            Self::Folder(folder) => Some(folder.join(file)).filter(|path| path.exists()),
            Self::Repository(repository) => repository.cached(file),
        }
    }

    /// The network is used only for a file that is not in the cache.
    async fn get(&self, file: &str) -> Result<PathBuf, Error> {
        let repository = match (self.present(file), self) {
            (Some(path), _) => return Ok(path),
            (None, Self::Folder(folder)) => {
                return Err(Error::file(&folder.join(file))("there is no such file"));
            }
            (None, Self::Repository(repository)) => repository,
        };
        repository.download(file).await.map_err(|error| Error::Download {
            repository: repository.name.clone(),
            file: file.into(),
            reason: haft::text::with_causes(&*error),
        })
    }

    async fn text(&self, file: &str) -> Result<String, Error> {
        let path = self.get(file).await?;
        std::fs::read_to_string(&path).map_err(Error::file(&path))
    }

    async fn json(&self, file: &str) -> Result<Value, Error> {
        serde_json::from_str(&self.text(file).await?).map_err(Error::file(file.as_ref()))
    }

    async fn weights(&self) -> Result<Vec<PathBuf>, Error> {
        if self.present(INDEX).is_none() {
            match self.get(WEIGHTS).await {
                Ok(whole) => return Ok(vec![whole]),
                Err(error) => _ = self.get(INDEX).await.map_err(|_| error)?,
            }
        }
        let index = self.json(INDEX).await?;
        let shards = index["weight_map"]
            .as_object()
            .into_iter()
            .flat_map(|map| map.values())
            .filter_map(Value::as_str);
        let mut paths = Vec::new();
        // The index comes from a stranger, and must not name a path outside the cache.
        for shard in shards.filter(|shard| !shard.contains(['/', '\\'])).collect::<BTreeSet<_>>() {
            paths.push(self.get(shard).await?);
        }
        Ok(paths)
    }
}
