//! `haft init`.

use std::{fs, path::Path};

use crate::{
    failure::{Exit, Failure, Result},
    terminal,
};

const STARTER: [(&str, &str); 3] = [
    ("haft.toml", include_str!("../../starter/haft.toml")),
    ("weather.sh", include_str!("../../starter/weather.sh")),
    ("weather.csv", include_str!("../../starter/weather.csv")),
];
const NEXT: &str = r#"In that folder, try:
  haft call get_weather '{"city": "Tokyo"}'
  haft run "What's the weather in Tokyo and Lagos?"
"#;

pub fn init(folder: &Path) -> Result {
    let files = STARTER.map(|(name, text)| (folder.join(name), text));
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Failure::usage(format!(
            "{} exists already, so nothing was written",
            taken.display()
        )));
    }
    for (path, text) in files {
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, text));
        written.map_err(|error| {
            Failure::failed(format!("cannot write {}: {error}", path.display()))
        })?;
    }
    terminal::progress(format_args!(
        "Wrote {} in {}. {NEXT}",
        STARTER.map(|(name, _)| name).join(", "),
        folder.canonicalize()?.display()
    ));
    Ok(Exit::Done)
}
