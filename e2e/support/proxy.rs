//! An HTTP proxy that tunnels to loopback and nowhere else.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Proxy {
    pub url: String,
    targets: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { url: format!("http://{}", listener.local_addr().unwrap()), targets: Arc::default() };
        let targets = proxy.targets.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let targets = targets.clone();
                thread::spawn(move || tunnel(client, &targets));
            }
        });
        proxy
    }

    /// The host and port of each tunnel so far.
    pub fn targets(&self) -> Vec<String> {
        self.targets.lock().unwrap().clone()
    }
}

fn tunnel(mut client: TcpStream, targets: &Mutex<Vec<String>>) -> io::Result<u64> {
    let mut reader = BufReader::new(client.try_clone()?);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let target = head[0].strip_prefix("CONNECT ").and_then(|rest| rest.split(' ').next()).unwrap();
    targets.lock().unwrap().push(target.to_owned());
    let mut server = TcpStream::connect(("127.0.0.1", target.rsplit(':').next().unwrap().parse().unwrap()))?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut answers = server.try_clone()?;
    thread::spawn(move || io::copy(&mut answers, &mut client));
    io::copy(&mut reader, &mut server)
}
