//! Reaching the cluster from behind a proxy.

use std::io::{self, BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use super::*;

/// Answers one CONNECT, which must be for loopback, and then passes bytes both ways.
fn tunnel(mut client: TcpStream) -> io::Result<u64> {
    let mut reader = BufReader::new(client.try_clone()?);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let port = head[0].strip_prefix("CONNECT 127.0.0.1:").and_then(|rest| rest.split(' ').next()?.parse().ok());
    let mut server = TcpStream::connect(("127.0.0.1", port.unwrap()))?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut answers = server.try_clone()?;
    thread::spawn(move || io::copy(&mut answers, &mut client));
    io::copy(&mut reader, &mut server)
}

#[test]
fn the_cluster_is_reached_through_the_proxy_unless_it_is_exempt() {
    let (world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (tenant, proxy) = (User::tenant(&world), format!("http://{}", listener.local_addr().unwrap()));
    let connections = Arc::new(AtomicUsize::new(0));
    let counter = connections.clone();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            counter.fetch_add(1, SeqCst);
            thread::spawn(|| tunnel(client));
        }
    });
    world.deploy(&[&config("a", "1")]);

    for (exempt, is_proxied) in [("127.0.0.1", false), ("example.com", true)] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trel"));
        command.env_clear().env("KUBECONFIG", &tenant.kubeconfig);
        assert_has(&tools::run(command.env("HTTPS_PROXY", &proxy).env("NO_PROXY", exempt), "status app"), &["Ready"]);
        assert_eq!(connections.load(SeqCst) > 0, is_proxied);
    }
}
