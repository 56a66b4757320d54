//! Serves a router to a bounded number of connections, each for one request and a bounded time.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::map_response;
use axum::response::Response;
use axum::serve::Listener;
use http::header::{CONNECTION, HeaderValue};
use tokio::io::{DuplexStream, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

const BUFFER_BYTES: usize = 16 << 10;

pub struct Limits {
    pub connections: usize,
    pub time: Duration,
}

/// Returns once it is listening. While `relay` gives an address that answers, connections are passed on to it.
pub async fn serve(
    address: SocketAddr,
    router: Router,
    limits: Limits,
    relay: impl Fn() -> Option<SocketAddr> + Send + 'static,
) -> io::Result<()> {
    let socket = TcpListener::bind(address).await?;
    let places = Arc::new(Semaphore::new(limits.connections));
    let close = async |mut response: Response| {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        response
    };
    let listener = Limited { socket, places, time: limits.time, relay };
    tokio::spawn(axum::serve(listener, router.layer(map_response(close))).into_future());
    Ok(())
}

/// axum limits neither connections nor their time. So it gets one end of a pipe, and the task at the other does.
struct Limited<R> {
    socket: TcpListener,
    places: Arc<Semaphore>,
    time: Duration,
    relay: R,
}

impl<R: Fn() -> Option<SocketAddr> + Send + 'static> Listener for Limited<R> {
    type Io = DuplexStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (DuplexStream, SocketAddr) {
        let place = self.places.clone().acquire_owned().await;
        let (client, address) = Listener::accept(&mut self.socket).await;
        let (near, far) = tokio::io::duplex(BUFFER_BYTES);
        let carried = tokio::time::timeout(self.time, carry(client, near, (self.relay)()));
        tokio::spawn(async move {
            let _ = carried.await;
            drop(place);
        });
        (far, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

async fn carry(mut client: TcpStream, mut router: DuplexStream, relay: Option<SocketAddr>) -> io::Result<(u64, u64)> {
    if let Some(relay) = relay
        && let Ok(mut relay) = TcpStream::connect(relay).await
    {
        return copy_bidirectional(&mut client, &mut relay).await;
    }
    copy_bidirectional(&mut client, &mut router).await
}
