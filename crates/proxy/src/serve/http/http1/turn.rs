//! One request on an HTTP/1 connection, from the first byte of its head to the last of its response.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use http::StatusCode;

use super::sender::Sender;
use crate::exchange::{Client, handle};
use crate::message::BodySource;
use crate::message::http1::{
    ArrivedRequest, BodyProgress, Framing, Inbound, InboundBody, Refusal, RequestReader, Terms,
};

pub(super) struct Turn<'c> {
    client: &'c Rc<Client>,
    inbound: &'c Rc<RefCell<Inbound>>,
    has_head: Cell<bool>,
    body: OnceCell<Rc<BodyProgress>>,
}

/// What becomes of the connection.
#[derive(Clone, Copy)]
pub enum Next {
    Request,
    Upgrade,
    Close,
    /// Close, but read on for a while. Closing with input unread sends a reset, which can destroy
    /// the response on its way.
    Linger,
    /// Close with no word, as the client has gone or must not take the response for whole.
    Drop,
}

impl<'c> Turn<'c> {
    pub fn new(client: &'c Rc<Client>, inbound: &'c Rc<RefCell<Inbound>>) -> Self {
        Self {
            client,
            inbound,
            has_head: Cell::new(false),
            body: OnceCell::new(),
        }
    }

    pub async fn serve(&self) -> Next {
        let mut sender = Sender::new(self.inbound);
        let mut reader = RequestReader::new(self.client.limits().max_header_bytes);
        let (head, source, mut terms) = match poll_fn(|cx| self.poll_head(cx, &mut reader)).await {
            Ok(Some(request)) => {
                let source = self.open_body(request.framing, request.expects_continue);
                (request.head, source, request.terms)
            }
            Ok(None) => return Next::Drop,
            Err(refusal) => return self.refuse(refusal, &mut sender).await,
        };

        let answered = {
            let mut answering = pin!(handle(self.client, head, source));
            poll_fn(|cx| {
                let polled = answering.as_mut().poll(cx);
                if polled.is_pending()
                    && let Some(body) = self.body.get()
                {
                    sender.continue_if_due(cx, body);
                }
                polled
            })
            .await
        };
        let Ok((head, body)) = answered else {
            return Next::Drop;
        };

        if let Some(body) = self.body.get().filter(|body| body.is_released()) {
            terms.keep_alive &= self.finish_body(body).await;
        }
        let is_upgrade = head.line.status == StatusCode::SWITCHING_PROTOCOLS;
        sender.begin(head, body, &mut terms);
        if poll_fn(|cx| sender.poll_finish(cx)).await.is_err() {
            return Next::Drop;
        }
        if let Some(body) = self.body.get()
            && !self.finish_body(body).await
        {
            return Next::Linger;
        }
        match terms.keep_alive {
            true => Next::Request,
            false if is_upgrade => Next::Upgrade,
            false if self.inbound.borrow().unread.is_empty() => Next::Close,
            false => Next::Linger,
        }
    }

    /// Whether the client has closed its side while it waits for the response. That shows only once
    /// the request has been read, and if no other has come behind it.
    pub fn has_client_left(&self, cx: &mut Context<'_>) -> bool {
        if let Some(body) = self.body.get().filter(|body| !body.is_whole()) {
            body.notify(cx);
            return false;
        }
        let inbound = &mut *self.inbound.borrow_mut();
        if !self.has_head.get() || !inbound.unread.is_empty() {
            return false;
        }
        inbound.release_buffer();
        inbound.poll_more(cx) == Poll::Ready(false)
    }

    /// Returns nothing if the client leaves before the head is whole.
    fn poll_head(
        &self,
        cx: &mut Context<'_>,
        reader: &mut RequestReader,
    ) -> Poll<Result<Option<ArrivedRequest>, Refusal>> {
        let inbound = &mut *self.inbound.borrow_mut();
        let head_bytes = &self.client.activity.head_bytes;
        loop {
            head_bytes.set(0);
            if let Some(request) = reader.read(&mut inbound.unread)? {
                self.has_head.set(true);
                return Poll::Ready(Ok(Some(request)));
            }
            // Empty lines are dropped as they come, but count as the start of a head all the same.
            head_bytes.set(inbound.unread.len().max(1));
            if !ready!(inbound.poll_more(cx)) {
                return Poll::Ready(Ok(None));
            }
        }
    }

    fn open_body(&self, framing: Framing, expects_continue: bool) -> Option<BodySource> {
        if framing == Framing::Done {
            return None;
        }
        let (body, progress) = InboundBody::new(self.inbound, framing, expects_continue);
        self.body.get_or_init(|| progress);
        Some(BodySource::Http1(body))
    }

    /// Waits until the body is released, and returns whether all of it has been read.
    fn finish_body(&self, body: &BodyProgress) -> impl Future<Output = bool> {
        poll_fn(|cx| {
            if !body.is_released() {
                body.notify(cx);
                return Poll::Pending;
            }
            Poll::Ready(body.skip_rest(cx, &mut self.inbound.borrow_mut()))
        })
    }

    async fn refuse(&self, refusal: Refusal, sender: &mut Sender<'_>) -> Next {
        self.client.report(&refusal.into());
        sender.begin_last(refusal.status(), &mut Terms::default());
        match poll_fn(|cx| sender.poll_finish(cx)).await {
            Ok(()) => Next::Linger,
            Err(_) => Next::Drop,
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some(body) = self.body.get() {
            body.abandon();
        }
    }
}
