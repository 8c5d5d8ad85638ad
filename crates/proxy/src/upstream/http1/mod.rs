//! An HTTP/1.1 connection to a backend, driven by the task of the request that uses it.
//!
//! hyper's client runs each connection in a task of its own, behind channels, and wants a copy of
//! the headers for each try. That came to an eighth of a small request's cost. Here a request is
//! written from borrowed headers.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use futures::FutureExt;

use http_body::{Frame, SizeHint};
use tokio::io::AsyncReadExt;
use tokio::task::{coop, spawn_local};

use super::outgoing::Outgoing;
use super::{Task, late_upload, spawn_task};
use crate::message::http1::{Framing, Malformed, ResponseReader, Step};
use crate::message::{ProxyError, Reason, ResponseHead};
use crate::net::{Io, Pipe, Pipes, ReadSize, Tcp, plain_socket, rewind};

mod request;

use request::Unsent;

pub(super) struct Connection {
    /// Shared with an upload while there is one.
    io: Rc<RefCell<Io>>,
    unread: BytesMut,
    read_size: ReadSize,
    /// Whether `unread` may be larger than an idle connection should hold.
    has_grown: bool,
    /// Of the response body that is being read.
    framing: Framing,
    /// Unset from the start of a request until its response allows another.
    keep_alive: bool,
    /// The rest of a request that was answered before it had been sent.
    upload: Option<Task<Result<(), Unsent>>>,
}

impl Connection {
    pub fn new(io: Io) -> Box<Self> {
        Box::new(Self {
            io: Rc::new(RefCell::new(io)),
            unread: BytesMut::new(),
            read_size: ReadSize::default(),
            has_grown: false,
            framing: Framing::Done,
            keep_alive: false,
            upload: None,
        })
    }

    /// Sends a request, and returns the head of the response as soon as there is one.
    pub async fn send(&mut self, request: Outgoing<'_>) -> Result<ResponseHead, ProxyError> {
        self.keep_alive = false;
        let mut reader = ResponseReader::new(&request.head.line.method);
        let mut unwritten = Some(request::Unwritten::new(request));
        let mut upload = None;
        let mut is_whole = true;
        let response = poll_fn(|cx| {
            if let Some(request) = unwritten.take() {
                upload = request.start(cx, &self.io);
            }
            if let Some(Poll::Ready(sent)) = upload.as_mut().map(|upload| upload.as_mut().poll(cx))
            {
                upload = None;
                is_whole = Unsent::judge(sent)?;
            }
            loop {
                if ready!(self.poll_read(cx))
                    .map_err(|error| Reason::BackendReset.because(&error))?
                    == 0
                {
                    return Poll::Ready(Err(
                        Reason::BackendReset.with("the connection closed before a response")
                    ));
                }
                if let Some(response) = reader.read(&mut self.unread)? {
                    return Poll::Ready(Ok(response));
                }
            }
        })
        .await?;
        self.framing = response.framing;
        self.keep_alive = response.keep_alive && is_whole;
        // The response's reader may wait for a client that wants to finish sending first.
        self.upload = upload.map(spawn_task);
        Ok(response.head)
    }

    pub fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Frame<Bytes>>, ProxyError>> {
        loop {
            let step = self.framing.next(&mut self.unread);
            match step.map_err(|Malformed(why)| Reason::BadResponse.with(why))? {
                Step::Frame(frame) => return Poll::Ready(Ok(Some(frame))),
                Step::End => return Poll::Ready(Ok(None)),
                Step::More => self.poll_upload(cx)?,
            }
            match ready!(self.poll_read(cx)) {
                Ok(1..) => {}
                Ok(0) => self.note_close()?,
                // Many servers end TLS with no close_notify. A body's own framing still shows a cut.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => self.note_close()?,
                Err(error) => return Poll::Ready(Err(Reason::BackendReset.because(&error))),
            }
        }
    }

    /// Takes the next bytes of a body of known length into a pipe, if they are waiting in a plain socket.
    pub fn take_piped(&mut self, pipes: &Rc<Pipes>) -> Option<Pipe> {
        let Framing::Length(left) = self.framing else {
            return None;
        };
        if !self.unread.is_empty() || self.upload.is_some() {
            return None;
        }
        // After an error, the next read finds the body cut short.
        let pipe = pipes
            .take_from(plain_socket(&self.io.borrow())?, left)
            .ok()??;
        self.framing = Framing::of_length(left - pipe.length() as u64);
        // A read now comes only between pipes, and what it takes must be copied.
        self.read_size = ReadSize::default();
        Some(pipe)
    }

    /// Holds for the next read.
    pub fn limit_reads(&mut self, bytes: usize) {
        self.read_size.limit(bytes);
    }

    pub fn is_end_stream(&self) -> bool {
        self.framing == Framing::Done
    }

    pub fn size_hint(&self) -> SizeHint {
        self.framing
            .remaining()
            .map(SizeHint::with_exact)
            .unwrap_or_default()
    }

    /// Ends an exchange, and returns whether another may follow.
    pub fn finish(&mut self) -> bool {
        let _ = self.poll_upload(&mut Context::from_waker(std::task::Waker::noop()));
        let in_step = self.keep_alive && self.is_end_stream() && self.unread.is_empty();
        if in_step && let Some(upload) = self.upload.take() {
            spawn_local(late_upload::finish(upload));
            return false;
        }
        self.read_size = ReadSize::default();
        if std::mem::take(&mut self.has_grown) {
            self.unread = BytesMut::new();
        }
        in_step
    }

    /// Whether the backend has neither closed an idle connection nor spoken on it. It costs no
    /// system call if so.
    pub fn is_quiet(&mut self) -> bool {
        let io = &mut *self.io.borrow_mut();
        plain_socket(io).is_some_and(Tcp::is_known_quiet)
            || coop::unconstrained(io.read(&mut [0]))
                .now_or_never()
                .is_none()
    }

    /// The stream, after a response that switched protocols.
    pub fn into_io(mut self) -> Option<Io> {
        let io = self.io.clone();
        let unread = self.unread.split().freeze();
        drop(self);
        Some(rewind(unread, Rc::into_inner(io)?.into_inner()))
    }

    fn note_close(&mut self) -> Result<(), ProxyError> {
        if self.framing.close() {
            Ok(())
        } else {
            Err(Reason::BackendReset.with("the connection closed before the end of the body"))
        }
    }

    fn poll_upload(&mut self, cx: &mut Context<'_>) -> Result<(), ProxyError> {
        let Some(Poll::Ready(sent)) = self.upload.as_mut().map(|upload| Pin::new(upload).poll(cx))
        else {
            return Ok(());
        };
        self.upload = None;
        let judged = Unsent::judge(sent.unwrap_or(Err(Unsent::Refused)));
        self.keep_alive &= matches!(judged, Ok(true));
        judged.map(drop)
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        self.unread.reserve(self.read_size.next());
        self.has_grown |= self.unread.capacity() > ReadSize::MIN;
        let length = ready!(pin!(self.io.borrow_mut().read_buf(&mut self.unread)).poll(cx))?;
        self.read_size.learn(length);
        Poll::Ready(Ok(length))
    }
}
