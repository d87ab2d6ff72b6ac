//! A distant server: a relay to the lab's sshd that delays each direction, with no limit on
//! bandwidth.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

pub fn start(port: u16, one_way_ms: u64) {
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect("127.0.0.1:22").unwrap();
            relay(
                near.try_clone().unwrap(),
                far.try_clone().unwrap(),
                one_way_ms,
            );
            relay(far, near, one_way_ms);
        }
    });
}

fn relay(mut from: TcpStream, mut to: TcpStream, delay_ms: u64) {
    to.set_nodelay(true).unwrap();
    let (sender, in_flight) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 256 * 1024];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((
                Instant::now() + Duration::from_millis(delay_ms),
                buffer[..count].to_vec(),
            ));
        }
    });

    thread::spawn(move || {
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&bytes);
        }
        to.shutdown(Shutdown::Both)
    });
}
