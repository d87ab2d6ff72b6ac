//! The C library's way of failing, as a `Result`.

use std::io;

/// A system call's result, with -1 turned into the error. It does not allocate.
pub fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}
