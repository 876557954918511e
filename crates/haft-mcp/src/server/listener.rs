//! Accepts no more connections than leave the calls files to open.

use std::{io, net::SocketAddr, sync::Arc};

use axum::serve::Listener;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
};
use tokio_util::io::InspectReader;

use super::capacity::max_connections;

pub struct BoundedListener {
    listener: TcpListener,
    free: Arc<Semaphore>,
}

impl BoundedListener {
    pub fn new(listener: TcpListener) -> Self {
        Self { listener, free: Semaphore::new(max_connections()).into() }
    }

    /// Tells whether over half of the connections are taken. Idle ones must not keep clients out.
    pub fn crowding(&self) -> impl Fn() -> bool + Clone + use<> {
        let free = self.free.clone();
        let half = self.free.available_permits() / 2;
        move || free.available_permits() < half
    }
}

impl Listener for BoundedListener {
    type Io = InspectReader<TcpStream, Box<dyn FnMut(&[u8]) + Send>>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        let place = self.free.clone().acquire_owned().await;
        let (stream, address) = Listener::accept(&mut self.listener).await;
        let _ = stream.set_nodelay(true);
        // The stream gives its place back when it is dropped.
        (InspectReader::new(stream, Box::new(move |_| _ = &place)), address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
