//! Keeps an eval's trials while it runs, and its report afterwards.

use std::{
    fs::{self, DirBuilder, File},
    io::{Read, Write},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    time::SystemTime,
};

use haft::{Value, json};
use haft_diagnose::eval::{Report, Trial, Verdict};
use xxhash_rust::xxh3::xxh3_64;

use haft_manifest::data_folder;

use crate::failure::Result;

pub fn folder() -> Result<PathBuf> {
    let folder = data_folder()?.join("evals");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    Ok(folder)
}

pub fn save(report: &Report) -> Result<PathBuf> {
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string().replace(':', "-");
    let path = folder()?.join(format!("{time}.json"));
    fs::write(&path, json!(report).to_string())?;
    Ok(path)
}

/// The trials so far. Each is written down as it ends, so that even a kill loses none.
pub struct Unfinished {
    pub trials: Vec<Option<Trial>>,
    path: PathBuf,
    file: File,
}

impl Unfinished {
    /// Takes up what an eval of the same `identity` left.
    pub fn open(identity: &Value, count: usize, fresh: bool) -> Result<Self> {
        let path =
            folder()?.join(format!("{:016x}.unfinished", xxh3_64(identity.to_string().as_bytes())));
        let mut file = File::options().create(true).read(true).append(true).open(&path)?;
        let mut left = Vec::new();
        if fresh {
            file.set_len(0)?
        } else {
            _ = file.read_to_end(&mut left)?
        }
        let mut trials = vec![None; count];
        for (at, trial) in
            left.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<(usize, Trial)>)
        {
            if let Some(slot) = trials.get_mut(at) {
                *slot = Some(trial.clone());
            }
        }
        Ok(Self { trials, path, file })
    }

    pub fn add(&mut self, at: usize, trial: Trial) -> Result<()> {
        if trial.verdict != Verdict::Failed {
            // The break comes first, so that a line that a kill cut short spoils no other.
            self.file.write_all(format!("\n{}", json!([at, trial])).as_bytes())?;
        }
        self.trials[at] = Some(trial);
        Ok(())
    }

    /// An identical eval that ran beside this one may have removed it already.
    pub fn remove(self) -> Result<()> {
        if self.path.exists() {
            fs::remove_file(&self.path)?;
        }
        Ok(())
    }
}
