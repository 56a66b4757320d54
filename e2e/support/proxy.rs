//! An HTTP or SOCKS5 proxy that tunnels to loopback and nowhere else.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Proxy {
    pub url: String,
    targets: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn start() -> Self {
        Self::serving("http", greet_http)
    }

    pub fn socks() -> Self {
        Self::serving("socks5", greet_socks)
    }

    fn serving(scheme: &str, greet: Greet) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { url: format!("{scheme}://{}", listener.local_addr().unwrap()), targets: Arc::default() };
        let targets = proxy.targets.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let targets = targets.clone();
                thread::spawn(move || tunnel(client, greet, &targets));
            }
        });
        proxy
    }

    /// The host and port of each tunnel so far.
    pub fn targets(&self) -> Vec<String> {
        self.targets.lock().unwrap().clone()
    }
}

/// Returns the host and port that the client asks for, and what tells it that the tunnel is open.
type Greet = fn(&mut BufReader<TcpStream>) -> io::Result<(String, &'static [u8])>;

fn greet_http(client: &mut BufReader<TcpStream>) -> io::Result<(String, &'static [u8])> {
    let head: Vec<_> = client.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let target = head[0].strip_prefix("CONNECT ").and_then(|rest| rest.split(' ').next()).unwrap();
    Ok((target.to_owned(), b"HTTP/1.1 200 OK\r\n\r\n"))
}

fn greet_socks(client: &mut BufReader<TcpStream>) -> io::Result<(String, &'static [u8])> {
    let mut answers = client.get_ref().try_clone()?;
    let mut read = |count: u8| {
        let mut bytes = vec![0; count.into()];
        client.read_exact(&mut bytes).map(|()| bytes)
    };
    let methods = read(2)?[1];
    read(methods)?;
    answers.write_all(&[5, 0])?;
    let length = match read(4)?[3] {
        1 => 4,
        4 => 16,
        _ => read(1)?[0],
    };
    read(length)?;
    let port = u16::from_be_bytes(read(2)?.try_into().unwrap());
    Ok((format!("localhost:{port}"), &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]))
}

fn tunnel(mut client: TcpStream, greet: Greet, targets: &Mutex<Vec<String>>) -> io::Result<u64> {
    let mut reader = BufReader::new(client.try_clone()?);
    let (target, opening) = greet(&mut reader)?;
    let mut server = TcpStream::connect(("127.0.0.1", target.rsplit(':').next().unwrap().parse().unwrap()))?;
    targets.lock().unwrap().push(target);
    client.write_all(opening)?;
    let mut answers = server.try_clone()?;
    thread::spawn(move || io::copy(&mut answers, &mut client));
    io::copy(&mut reader, &mut server)
}
