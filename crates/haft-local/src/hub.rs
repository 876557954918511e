//! Hugging Face's cache, in the layout that its other clients use, and downloads into it.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{Client, Method, Response, StatusCode, Url, redirect::Policy};

const STALL_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REDIRECTS: usize = 10;

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub struct Repository {
    pub name: String,
    folder: PathBuf,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn home() -> PathBuf {
    let cache = || {
        variable("XDG_CACHE_HOME")
            .map_or_else(|| env::home_dir().unwrap_or_default().join(".cache"), PathBuf::from)
    };
    variable("HF_HOME").map_or_else(|| cache().join("huggingface"), PathBuf::from)
}

impl Repository {
    pub fn new(name: String) -> Self {
        let cache = variable("HF_HUB_CACHE").map_or_else(|| home().join("hub"), PathBuf::from);
        Self { folder: cache.join(format!("models--{}", name.replace('/', "--"))), name }
    }

    /// The commit that the cached files are from. Later files must come from the same one.
    fn commit(&self) -> Option<String> {
        Some(fs::read_to_string(self.folder.join("refs/main")).ok()?.trim().to_owned())
    }

    pub fn cached(&self, file: &str) -> Option<PathBuf> {
        Some(self.folder.join("snapshots").join(self.commit()?).join(file))
            .filter(|path| path.exists())
    }

    pub async fn download(&self, file: &str) -> Fallible<PathBuf> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let revision = self.commit().unwrap_or_else(|| "main".into());
        let url = Url::parse(&format!(
            "{}/{}/resolve/{revision}/{file}",
            endpoint.trim_end_matches('/'),
            self.name
        ))?;
        let client = |redirects| {
            haft::http::client_for(&url).redirect(redirects).read_timeout(STALL_TIMEOUT).build()
        };

        // The hub names the file's version before it redirects to wherever the file is kept.
        let origin = url.origin();
        let within_hub = Policy::custom(move |next| {
            if next.url().origin() == origin && next.previous().len() <= MAX_REDIRECTS {
                next.follow()
            } else {
                next.stop()
            }
        });
        let about = send(&client(within_hub)?, Method::HEAD, &url).await?;
        let commit = hash(&about, "x-repo-commit")?;
        let etag = hash(&about, "x-linked-etag").or_else(|_| hash(&about, "etag"))?;

        let blob = self.folder.join("blobs").join(&etag);
        if !blob.exists() {
            save(
                send(&client(Policy::limited(MAX_REDIRECTS))?, Method::GET, &url).await?,
                &blob,
                file,
            )
            .await?;
        }
        let link = self.folder.join("snapshots").join(&commit).join(file);
        let main = self.folder.join("refs/main");
        [&link, &main].iter().filter_map(|path| path.parent()).try_for_each(fs::create_dir_all)?;
        let target = format!("{}blobs/{etag}", "../".repeat(2 + file.matches('/').count()));
        // Another process may have made the link meanwhile.
        std::os::unix::fs::symlink(target, &link)
            .or_else(|error| if link.exists() { Ok(()) } else { Err(error) })?;
        if revision != commit {
            fs::write(main, commit)?;
        }
        Ok(link)
    }
}

async fn send(client: &Client, method: Method, url: &Url) -> Fallible<Response> {
    let mut request = client.request(method, url.clone());
    if let Some(token) =
        variable("HF_TOKEN").or_else(|| fs::read_to_string(home().join("token")).ok())
    {
        request = request.bearer_auth(token.trim());
    }
    let response = request.send().await?;
    match response.status() {
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => {
            Err(format!("HTTP {status}; check the name, and set HF_TOKEN if the model is gated")
                .into())
        }
        _ => Ok(response.error_for_status()?),
    }
}

/// It becomes part of a path, so it must be nothing but a hash.
fn hash(response: &Response, header: &str) -> Fallible<String> {
    let value =
        response.headers().get(header).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let value = value.trim_start_matches("W/").trim_matches('"');
    if !value.is_empty() && value.chars().all(|c| c.is_ascii_hexdigit()) {
        Ok(value.to_owned())
    } else {
        Err(format!("the reply has no valid `{header}`").into())
    }
}

/// The file appears whole or not at all.
async fn save(mut response: Response, path: &Path, label: &str) -> Fallible<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut partial = tempfile::Builder::new().suffix(".incomplete").tempfile_in(folder)?;
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
    let bar = ProgressBar::new(response.content_length().unwrap_or(0))
        .with_style(style)
        .with_message(label.to_owned());
    while let Some(chunk) = response.chunk().await? {
        partial.write_all(&chunk)?;
        bar.inc(chunk.len() as u64);
    }
    bar.finish_and_clear();
    partial.as_file().sync_data()?;
    Ok(partial.persist(path).map(drop)?)
}
