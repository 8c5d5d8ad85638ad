//! Moving bytes from one socket to another within the kernel, by `splice`.
//!
//! It is only ever a short cut. Whoever gets no pipe, or no bytes into one, reads as usual, and so
//! also learns of the stream's end and gets past urgent data, which `splice` does not tell apart.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, splice};
use nix::unistd::pipe2;
use tokio::io::Interest;

use super::descriptors::{Descriptor, Descriptors, Holder};
use super::memory::Pressure;
use super::tcp::Tcp;

/// A pipe is held only while its receiver is slower than its sender. Further streams are copied.
const MAX_PIPES: usize = 32;
const PIPE_BYTES: usize = 256 * 1024;

/// Those of one thread.
pub struct Pipes {
    descriptors: Arc<Descriptors>,
    holder: Holder,
    spare: RefCell<Vec<Ends>>,
    lent: Cell<usize>,
    /// Set until the next tick once the kernel has refused one, as it does past a user's limit.
    are_refused: Cell<bool>,
}

struct Ends {
    outlet: OwnedFd,
    inlet: OwnedFd,
    _descriptors: [Descriptor; 2],
}

/// Bytes on their way. If it is dropped before they have left, they are lost with the pipe.
pub struct Pipe {
    home: Rc<Pipes>,
    /// Unset only while it is dropped.
    ends: Option<Ends>,
    length: usize,
}

impl Pipes {
    pub fn new(descriptors: Arc<Descriptors>) -> Self {
        Self {
            descriptors,
            holder: Holder::default(),
            spare: RefCell::default(),
            lent: Cell::new(0),
            are_refused: Cell::new(false),
        }
    }

    /// Takes up to `limit` of the bytes that wait in `socket`, if there are any and a pipe is to be had.
    pub fn take_from(self: &Rc<Self>, socket: &Tcp, limit: u64) -> io::Result<Option<Pipe>> {
        let Some(mut pipe) = self.lend() else {
            return Ok(None);
        };
        let inlet = &pipe.ends.as_ref().expect("it is not dropped").inlet;
        let limit = limit.min(PIPE_BYTES as u64) as usize;
        let flags = SpliceFFlags::SPLICE_F_NONBLOCK;
        match splice(socket.stream(), None, inlet, None, limit, flags) {
            Ok(length @ 1..) => {
                pipe.length = length;
                Ok(Some(pipe))
            }
            // A socket reports these only once. A read after them would see a clean end.
            Err(
                error @ (Errno::ECONNRESET
                | Errno::ETIMEDOUT
                | Errno::EHOSTUNREACH
                | Errno::ENETUNREACH),
            ) => Err(error.into()),
            _ => Ok(None),
        }
    }

    /// Closes the spare ones. It is called once a second.
    pub fn tick(&self) {
        self.spare.borrow_mut().clear();
        self.are_refused.set(false);
    }

    fn lend(self: &Rc<Self>) -> Option<Pipe> {
        if self.descriptors.memory().pressure() > Pressure::None {
            return None;
        }
        let ends = self.spare.borrow_mut().pop().or_else(|| self.open())?;
        self.lent.update(|lent| lent + 1);
        Some(Pipe {
            home: self.clone(),
            ends: Some(ends),
            length: 0,
        })
    }

    fn open(&self) -> Option<Ends> {
        if self.lent.get() >= MAX_PIPES || self.are_refused.get() {
            return None;
        }
        let take = || self.descriptors.take_for(&self.holder);
        let descriptors = [take()?, take()?];
        let opened = pipe2(OFlag::O_NONBLOCK | OFlag::O_CLOEXEC).and_then(|(outlet, inlet)| {
            fcntl(&inlet, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32))?;
            Ok(Ends {
                outlet,
                inlet,
                _descriptors: descriptors,
            })
        });
        self.are_refused.set(opened.is_err());
        opened.ok()
    }
}

impl Pipe {
    /// How many bytes it holds.
    pub fn length(&self) -> usize {
        self.length
    }

    /// Sends some of its bytes, and returns how many.
    pub fn poll_send(&mut self, cx: &mut Context<'_>, socket: &Tcp) -> Poll<io::Result<usize>> {
        let stream = socket.stream();
        let outlet = &self.ends.as_ref().expect("it is not dropped").outlet;
        let flags = SpliceFFlags::SPLICE_F_NONBLOCK;
        loop {
            ready!(stream.poll_write_ready(cx))?;
            let send = || Ok(splice(outlet, None, stream, None, self.length, flags)?);
            match stream.try_io(Interest::WRITABLE, send) {
                Ok(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                Ok(sent) => {
                    self.length -= sent;
                    return Poll::Ready(Ok(sent));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.home.lent.update(|lent| lent - 1);
        // What is left in a pipe must never reach another stream.
        if self.length == 0 {
            self.home.spare.borrow_mut().extend(self.ends.take());
        }
    }
}
