//! Any bytes are an error, or messages that encode and read back the same.
#![no_main]

use corvid::core::wire::frame::{MAX_FRAME, encode, read};
use corvid::core::wire::link::{FromGate, ToGate};

macro_rules! read_all {
    ($message:ty, $bytes:expr) => {{
        let mut rest = $bytes;
        while let Ok(Some(message)) = read::<$message>(&mut rest, MAX_FRAME) {
            assert_eq!(
                read(&mut &encode(&message)[..], MAX_FRAME).unwrap(),
                Some(message)
            );
        }
    }};
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read_all!(ToGate, bytes);
    read_all!(FromGate, bytes);
});
