//! Connects as psql does: with its variables and password file, and with none of the server's
//! settings, such as its time zone, overridden.

use std::{
    collections::HashMap,
    env,
    error::Error,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use percent_encoding::percent_decode_str;
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite},
    net::{TcpStream, UnixStream},
};
use tokio_postgres::{
    Client, Config, Socket,
    config::{Host, SslMode},
    tls::MakeTlsConnect,
};
use tokio_util::{io::InspectReader, task::AbortOnDropHandle};

use super::tls;

/// What the server may send for one call. The driver holds a whole row at once.
pub const MAX_BYTES: u64 = 64 << 20;
const DEFAULT_PORT: u16 = 5432;
/// Options of a URL that the driver knows. It would refuse any other.
const DRIVER_OPTIONS: [&str; 8] = [
    "host",
    "port",
    "user",
    "password",
    "dbname",
    "options",
    "application_name",
    "channel_binding",
];

pub type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Dropping it closes the connection, which rolls back its transaction.
pub struct Connection {
    pub client: Client,
    received: Arc<AtomicU64>,
    _task: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

/// The options in a URL's query, and else those in the environment.
pub struct Options(HashMap<String, String>);

impl Options {
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned().or_else(|| env::var(format!("PG{}", name.to_uppercase())).ok())
    }
}

impl Connection {
    pub async fn open(url: &str) -> Fallible<Self> {
        let (config, options) = configure(url)?;
        let port = config.get_ports().last().copied().unwrap_or(DEFAULT_PORT);
        match config.get_hosts().last().ok_or("the URL names no host")? {
            Host::Tcp(host) => {
                let stream = TcpStream::connect((host.as_str(), port)).await?;
                stream.set_nodelay(true)?;
                Self::start(stream, host, &config, &options).await
            }
            Host::Unix(folder) => {
                let stream = UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?;
                Self::start(stream, "localhost", &config, &options).await
            }
        }
    }

    async fn start(
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
        host: &str,
        config: &Config,
        options: &Options,
    ) -> Fallible<Self> {
        let received = Arc::new(AtomicU64::new(0));
        let counter = received.clone();
        let (read, write) = io::split(stream);
        let count = move |bytes: &[u8]| _ = counter.fetch_add(bytes.len() as u64, Relaxed);
        let stream = io::join(InspectReader::new(read.take(MAX_BYTES), count), write);
        let tls = MakeTlsConnect::<Socket>::make_tls_connect(&mut tls::connector(options)?, host)?;
        let (client, task) = config.connect_raw(stream, tls).await?;
        Ok(Self { client, received, _task: AbortOnDropHandle::new(tokio::spawn(task)) })
    }

    /// Whether it was closed for having sent [`MAX_BYTES`].
    pub fn is_exhausted(&self) -> bool {
        self.received.load(Relaxed) == MAX_BYTES
    }
}

fn configure(url: &str) -> Fallible<(Config, Options)> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let pairs = || query.split('&').filter_map(|pair| pair.split_once('='));
    let decode = |value| percent_decode_str(value).decode_utf8_lossy().into_owned();
    let options =
        Options(pairs().map(|(key, value)| (key.replace('-', ""), decode(value))).collect());
    let known = pairs().filter(|(key, _)| DRIVER_OPTIONS.contains(key));
    let known: Vec<_> = known.map(|(key, value)| format!("{key}={value}")).collect();
    let mut config: Config = format!("{address}?{}", known.join("&")).parse()?;

    if config.get_hosts().is_empty() {
        config.host(options.get("host").unwrap_or("localhost".into()));
    }
    if let (true, Some(port)) = (config.get_ports().is_empty(), options.get("port")) {
        config.port(port.parse()?);
    }
    if let (None, Some(user)) = (config.get_user(), options.get("user").or(env::var("USER").ok())) {
        config.user(user);
    }
    if let (None, Some(database)) = (config.get_dbname(), options.get("database")) {
        config.dbname(database);
    }
    if let (None, Some(settings)) = (config.get_options(), options.get("options")) {
        config.options(settings);
    }
    if config.get_password().is_none()
        && let Some(password) =
            options.get("password").or_else(|| saved_password(&config, &options))
    {
        config.password(password);
    }
    config.ssl_mode(match options.get("sslmode").as_deref() {
        Some("disable" | "allow") => SslMode::Disable,
        Some("prefer") | None => SslMode::Prefer,
        Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(other) => return Err(format!("`{other}` is not an sslmode").into()),
    });
    Ok((config, options))
}

/// From `~/.pgpass`, whose lines are `host:port:database:user:password`.
fn saved_password(config: &Config, options: &Options) -> Option<String> {
    let file = options.get("passfile").map(PathBuf::from);
    let lines =
        std::fs::read_to_string(file.or_else(|| Some(env::home_dir()?.join(".pgpass")))?).ok()?;
    let host = match config.get_hosts().last()? {
        Host::Tcp(host) => host,
        Host::Unix(_) => "localhost",
    };
    let port = config.get_ports().last().unwrap_or(&DEFAULT_PORT).to_string();
    let user = config.get_user()?;
    let wanted = [host, &port, config.get_dbname().unwrap_or(user), user];
    lines.lines().find_map(|line| {
        let mut fields = line.splitn(wanted.len() + 1, ':');
        let fits =
            wanted.iter().all(|it| fields.next().is_some_and(|field| ["*", it].contains(&field)));
        Some(fields.next().filter(|_| fits)?.replace(r"\:", ":").replace(r"\\", r"\"))
    })
}
