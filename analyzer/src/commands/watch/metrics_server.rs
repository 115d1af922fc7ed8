//! Serves the latest metrics over HTTP. A scrape costs no analysis, and never waits for one.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use leakscan_analysis::Report;
use leakscan_views as views;

use crate::output;

/// So many clients are served at once, and others wait their turn.
const THREADS: usize = 8;
/// A client has this long to ask, and as long to take the answer.
const TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_BYTES: usize = 16 << 10;
const MOST_HEADERS: usize = 64;

pub struct MetricsServer {
    labels: Vec<(String, String)>,
    page: Arc<Mutex<String>>,
}

impl MetricsServer {
    /// Until the first report, it says that nothing is known.
    pub fn start(address: &str, labels: Vec<(String, String)>) -> Result<Self> {
        let server = Self { labels, page: Arc::default() };
        server.publish(&Report::default())?;
        let listener = Arc::new(TcpListener::bind(address).map_err(|error| {
            let advice = match error.kind() {
                io::ErrorKind::AddrInUse | io::ErrorKind::PermissionDenied => "choose another port",
                _ => "write 127.0.0.1:PORT for this machine only, or 0.0.0.0:PORT for any",
            };
            anyhow!("--metrics {address}: cannot listen there: {error}; {advice}")
        })?);
        output::print_message(format_args!("serving metrics at http://{}/metrics", listener.local_addr()?));
        for _ in 0..THREADS {
            let (listener, page) = (listener.clone(), server.page.clone());
            thread::spawn(move || serve(&listener, &page));
        }
        Ok(server)
    }

    pub fn publish(&self, report: &Report) -> Result<()> {
        let text = views::render_prometheus(report, &self.labels)?;
        *self.page.lock().unwrap_or_else(PoisonError::into_inner) = text;
        Ok(())
    }
}

fn serve(listener: &TcpListener, page: &Mutex<String>) {
    for client in listener.incoming() {
        match client {
            // A client's failure concerns nobody else.
            Ok(client) => _ = answer(client, page),
            // Descriptors or memory may be short for a while.
            Err(_) => thread::sleep(Duration::from_millis(100)),
        }
    }
}

fn answer(mut client: TcpStream, page: &Mutex<String>) -> io::Result<()> {
    let request = read_request(&mut client)?;
    let (status, body) = match request.as_ref().map(|(method, path)| (method.as_str(), path.as_str())) {
        Some(("GET" | "HEAD", "/metrics")) => {
            ("200 OK", page.lock().unwrap_or_else(PoisonError::into_inner).clone())
        }
        Some((_, "/metrics")) => ("405 Method Not Allowed", "Use GET.\n".to_owned()),
        Some(_) => ("404 Not Found", "The metrics are at /metrics.\n".to_owned()),
        None => ("400 Bad Request", "This is not an HTTP request of at most 16 KiB.\n".to_owned()),
    };
    let mut response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n",
        body.len()
    );
    if request.is_none_or(|(method, _)| method != "HEAD") {
        response += &body;
    }
    client.set_write_timeout(Some(TIMEOUT))?;
    client.write_all(response.as_bytes())
}

/// The method, and the path without its query. None for what is no request.
fn read_request(client: &mut TcpStream) -> io::Result<Option<(String, String)>> {
    let (mut bytes, mut length, deadline) = (vec![0; REQUEST_BYTES], 0, Instant::now() + TIMEOUT);
    loop {
        // A timeout of zero is an error, which ends the wait as well.
        client.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        let more = client.read(&mut bytes[length..])?;
        length += more;
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..length]) {
            Ok(httparse::Status::Partial) if more > 0 && length < REQUEST_BYTES => {}
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|path| path.split('?').next());
                return Ok(request.method.map(str::to_owned).zip(path.map(str::to_owned)));
            }
            _ => return Ok(None),
        }
    }
}
