//! A real SMTP server: Debian's aiosmtpd, which keeps what it gets in a maildir.

use std::{
    fs,
    io::Read,
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command},
};

pub struct MailServer {
    pub url: String,
    process: Child,
    maildir: PathBuf,
}

impl MailServer {
    pub fn start(folder: &Path) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let maildir = folder.join("maildir");
        let arguments = ["-m", "aiosmtpd", "-n", "-l", &address, "-c", "aiosmtpd.handlers.Mailbox"];
        let process =
            Command::new("/usr/bin/python3").args(arguments).arg(&maildir).spawn().unwrap();
        let server = Self { url: format!("smtp://{address}"), process, maildir };
        // A process that another test is starting may still hold the port, and says nothing.
        let greeting = || TcpStream::connect(&address)?.read_exact(&mut [0; 3]);
        crate::eventually("the mail server greets", || greeting().is_ok());
        server
    }

    /// Each with its envelope's recipients in an `X-RcptTo` header.
    pub fn messages(&self) -> Vec<String> {
        let files = fs::read_dir(self.maildir.join("new")).unwrap();
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
    }
}

impl Drop for MailServer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
