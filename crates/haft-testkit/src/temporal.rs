//! Temporal's dev server.

use std::{
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use crate::{eventually, service};

/// Runs on loopback until it is dropped.
pub struct TemporalServer {
    pub address: String,
    database: PathBuf,
    child: Option<Child>,
}

impl TemporalServer {
    pub fn start(folder: &Path) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut server = Self { address, database: folder.join("temporal.db"), child: None };
        server.restart();
        server
    }

    /// Kills it, and starts it on the same port and database.
    pub fn restart(&mut self) {
        self.kill();
        let mut command = Command::new(service("HAFT_TEST_TEMPORAL"));
        command.args([
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--namespace",
            "other",
            "--port",
        ]);
        command
            .arg(self.address.split(':').nth(1).unwrap())
            .arg("--db-filename")
            .arg(&self.database);
        command.args([
            "--sqlite-pragma",
            "journal_mode=wal",
            "--sqlite-pragma",
            "synchronous=normal",
        ]);
        command
            .env("TEMPORAL_VERSION_CHECK_DISABLED", "1")
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        self.child = Some(command.spawn().unwrap());
        eventually("Temporal is up", || !self.cli(&["workflow", "count"]).is_empty());
    }

    /// What the `temporal` command prints.
    pub fn cli(&self, arguments: &[&str]) -> String {
        let output = Command::new(service("HAFT_TEST_TEMPORAL"))
            .args(arguments)
            .args(["--address", &self.address])
            .output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }

    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }
}

impl Drop for TemporalServer {
    fn drop(&mut self) {
        self.kill();
    }
}
