//! Tools for the files under one root.

mod preview;
mod read;
mod root;
mod search;
mod write;

use std::{path::PathBuf, sync::Arc};

use haft::{Context, Effect, Preview, Tool, ToolError, Value, schemars::JsonSchema};
use serde::de::DeserializeOwned;

use crate::{Error, Protected};
use root::Root;

/// `read_file`, `list_files` and `search_files` and, unless the effect is `read`, `write_file`
/// and `edit_file`. Every file is opened through a handle on the root, so `..`, absolute paths
/// and symbolic links cannot leave it. `.env` files, private keys and journals cannot be read.
#[derive(Clone, Debug)]
#[must_use]
pub struct Files {
    root: PathBuf,
    readable: Vec<PathBuf>,
    protected: Protected,
}

impl Files {
    /// Tools for this folder.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), readable: Vec::new(), protected: Protected::default() }
    }

    /// Lets them read a private file in the root, or those in one of its folders.
    pub fn readable(mut self, path: impl Into<PathBuf>) -> Self {
        self.readable.push(path.into());
        self
    }

    /// Refuses to change these paths. Nothing under a `.git` folder is ever changed.
    pub fn protect(mut self, paths: impl Into<Protected>) -> Self {
        self.protected.extend(paths.into());
        self
    }

    /// Makes the tools. `effect` is that of the two that write.
    pub fn into_tools(self, effect: Effect) -> Result<Vec<Tool>, Error> {
        let readable =
            self.readable.iter().map(|path| path.canonicalize().map_err(Error::file(path)));
        let readable = readable.collect::<Result<Vec<_>, _>>()?;
        let root =
            Root::open(&self.root, &readable, self.protected).map_err(Error::file(&self.root))?;
        if let Some(outside) = readable.iter().find(|path| !path.starts_with(&root.path)) {
            let outside = outside.display();
            return Err(Error::Invalid(format!(
                "the file tools cannot leave their root, and {outside} is not in it"
            )));
        }
        let root = &Arc::new(root);
        let mut tools = vec![
            tool(root, "read_file", read::DESCRIPTION, Effect::Read, read::read),
            tool(root, "list_files", search::LIST_DESCRIPTION, Effect::Read, search::list),
            tool(root, "search_files", search::SEARCH_DESCRIPTION, Effect::Read, search::search),
        ];
        if effect != Effect::Read {
            let write = tool(root, "write_file", write::WRITE_DESCRIPTION, effect, write::write);
            let edit = tool(root, "edit_file", write::EDIT_DESCRIPTION, effect, write::edit);
            tools.push(writing(write, root, preview::of_write));
            tools.push(writing(edit, root, preview::of_edit));
        }
        Ok(tools)
    }
}

fn writing(tool: Tool, root: &Arc<Root>, preview: fn(&Root, &Value) -> Option<Preview>) -> Tool {
    let root = root.clone();
    // Its report quotes nothing from a file.
    tool.untrusted(false).preview(move |arguments| preview(&root, arguments))
}

fn tool<A>(
    root: &Arc<Root>,
    name: &str,
    description: &str,
    effect: Effect,
    work: fn(&Root, A, &Context) -> Result<String, ToolError>,
) -> Tool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
{
    let resolver = root.clone();
    let resolve = move |path: &str| {
        let path = resolver.resolve(path.as_ref()).ok()?;
        // So that a rule about `^src/` also holds for listing `src`.
        let end = if resolver.handle.is_dir(&path) { "/" } else { "" };
        Some(format!("{}{end}", path.to_str()?))
    };
    let root = root.clone();
    Tool::typed(name, description, effect, move |arguments, context: Context| {
        let root = root.clone();
        async move {
            tokio::task::spawn_blocking(move || work(&root, arguments, &context))
                .await
                .map_err(|_| ToolError::cut_short("The tool crashed."))?
        }
    })
    .path_argument("path", resolve)
}
