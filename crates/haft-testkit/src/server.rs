//! An HTTP/1.1 server that can split, delay and break its replies.

use std::{
    collections::{HashMap, VecDeque},
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, Weak},
    thread,
    time::Duration,
};

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    pub target: String,
    /// By name in lower case.
    pub headers: HashMap<String, String>,
    pub text: String,
    /// `Null` unless the text is JSON.
    pub body: Value,
}

#[derive(Clone)]
pub enum Step {
    /// One HTTP chunk.
    Send(Vec<u8>),
    Until(Arc<dyn Fn() -> bool + Send + Sync>),
    /// Closes the connection in the middle of the body.
    Break,
    /// Sends nothing more until the client leaves.
    Stall,
}

#[derive(Clone)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub steps: Vec<Step>,
}

impl Answer {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), steps: vec![Step::Send(body.to_string().into())] }
    }

    /// Server-sent events, one to a chunk.
    pub fn events<T: ToString>(events: impl IntoIterator<Item = T>) -> Self {
        let frame = |data: T| Step::Send(format!("data: {}\n\n", data.to_string()).into());
        let steps = events.into_iter().map(frame).collect();
        Self { status: 200, headers: Vec::new(), steps }.header("content-type", "text/event-stream")
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Puts a step before the last `from_end` steps.
    pub fn interrupt(mut self, from_end: usize, step: Step) -> Self {
        self.steps.insert(self.steps.len() - from_end, step);
        self
    }

    /// Sends the same bytes in chunks of the given sizes.
    pub fn split(mut self, mut size: impl FnMut() -> usize) -> Self {
        let bytes = self.steps.drain(..).flat_map(|step| match step {
            Step::Send(bytes) => bytes,
            _ => panic!("only plain answers can be split"),
        });
        let mut bytes: VecDeque<u8> = bytes.collect();
        while !bytes.is_empty() {
            self.steps.push(Step::Send(bytes.drain(..size().clamp(1, bytes.len())).collect()));
        }
        self
    }
}

type Answerer = dyn Fn(&Received) -> Answer + Send + Sync;

struct Shared {
    answer: Box<Answerer>,
    requests: Mutex<Vec<Received>>,
    keeps_all: bool,
}

/// Listens on a free loopback port until it is dropped.
pub struct Server {
    pub url: String,
    shared: Option<Arc<Shared>>,
}

impl Server {
    pub fn new(answer: impl Fn(&Received) -> Answer + Send + Sync + 'static) -> Self {
        Self::start(Box::new(answer), true)
    }

    /// Keeps only the latest request, for runs whose requests would fill the memory.
    pub fn forgetful(answer: impl Fn(&Received) -> Answer + Send + Sync + 'static) -> Self {
        Self::start(Box::new(answer), false)
    }

    fn start(answer: Box<Answerer>, keeps_all: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Shared { answer, requests: Mutex::default(), keeps_all });
        let weak = Arc::downgrade(&shared);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| weak.strong_count() > 0) {
                let weak = weak.clone();
                thread::spawn(move || serve(&stream, &weak));
            }
        });
        Self { url, shared: Some(shared) }
    }

    /// Gives these answers in order.
    pub fn script(answers: impl IntoIterator<Item = Answer>) -> Self {
        let answers = Mutex::new(answers.into_iter().collect::<VecDeque<_>>());
        let none_left = || Answer::new(400, "the test's script has no more answers");
        Self::new(move |_| answers.lock().unwrap().pop_front().unwrap_or_else(none_left))
    }

    pub fn requests(&self) -> Vec<Received> {
        self.shared.as_ref().unwrap().requests.lock().unwrap().clone()
    }

    /// The requests so far, which the server then forgets.
    pub fn take_requests(&self) -> Vec<Received> {
        std::mem::take(&mut self.shared.as_ref().unwrap().requests.lock().unwrap())
    }

    /// The JSON body of one request, counted from 0.
    pub fn body(&self, index: usize) -> Value {
        self.requests()[index].body.clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared = None;
        // Wakes the listener, so that it ends.
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

fn serve(stream: &TcpStream, shared: &Weak<Shared>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    let mut writer = io::BufWriter::new(stream);
    while let (Some(request), Some(shared)) = (read_request(&mut reader)?, shared.upgrade()) {
        if !shared.keeps_all {
            shared.requests.lock().unwrap().clear();
        }
        shared.requests.lock().unwrap().push(request.clone());
        let Answer { status, headers, steps } = (shared.answer)(&request);
        drop(shared);
        write!(writer, "HTTP/1.1 {status} Status\r\ntransfer-encoding: chunked\r\n")?;
        headers.iter().try_for_each(|(name, value)| write!(writer, "{name}: {value}\r\n"))?;
        writer.write_all(b"\r\n")?;
        for step in steps {
            if !matches!(step, Step::Send(_)) {
                writer.flush()?;
            }
            match step {
                Step::Send(bytes) if bytes.is_empty() => {}
                Step::Send(bytes) => writer.write_all(
                    &[format!("{:x}\r\n", bytes.len()).as_bytes(), &bytes, b"\r\n"].concat(),
                )?,
                Step::Until(condition) => crate::eventually("the reply may go on", &*condition),
                Step::Break => {
                    // Lets the client read what was sent before it learns of the break.
                    thread::sleep(Duration::from_millis(20));
                    return Ok(());
                }
                Step::Stall => return reader.read(&mut [0]).map(drop),
            }
        }
        writer.write_all(b"0\r\n\r\n")?;
        writer.flush()?;
    }
    Ok(())
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Option<Received>> {
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let Some(start) = lines.next() else { return Ok(None) };
    let header =
        |line: String| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned()));
    let headers: HashMap<_, _> = lines.filter_map(header).collect();
    let mut bytes = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
    reader.read_exact(&mut bytes)?;
    let mut words = start.split(' ').map(str::to_owned);
    let method = words.next().unwrap();
    let target = words.next().unwrap_or_default();
    let body = serde_json::from_slice(&bytes);
    let text = String::from_utf8_lossy(&bytes).into();
    Ok(Some(Received { method, target, headers, text, body: body.unwrap_or_default() }))
}
