//! What only a formatted line, a trace or ingress-nginx's metrics need of a request. Other requests
//! keep none of it.

use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use tombolo_model::log_format::{self, Escape, Field, LogFormat};
use tombolo_model::nginx::Global;

use super::Exchange;
use super::line::{Line, Sent};
use super::spans::Trace;
use crate::message::ResponseHead;
use crate::upstream::Tries;

pub(in crate::exchange) struct Details {
    pub(super) tries: Rc<Tries>,
    /// These two are as HTTP/1.1 would write them.
    pub(super) request_head_bytes: u64,
    pub(super) response_head_bytes: u64,
    pub(super) line: Option<Line>,
    pub(super) trace: Option<Trace>,
}

impl Exchange {
    /// Called before anything has edited the request.
    #[cold]
    pub(in crate::exchange) fn note_arrival(&mut self) {
        let sent = Sent::unedited(&self.request);
        let format = &self.client.worker.options().access_log_format;
        let line = format
            .as_ref()
            .map(|it| Line::new(it, &sent, &self.client.worker));
        let bytes = sent.head_bytes();
        self.details_with(bytes).line = line;
    }

    /// Under ingress-nginx's ConfigMap a request is logged as that says, or else as the flags do, or
    /// else as ingress-nginx would.
    pub(in crate::exchange) fn log_as_nginx(&mut self, global: &Global) {
        static DEFAULT: LazyLock<Arc<LogFormat>> =
            LazyLock::new(|| Arc::new(LogFormat::parse(log_format::INGRESS_NGINX, Escape::Text).0));
        let format = match &global.log_format {
            Some(format) => format,
            None if self.client.worker.options().access_log_format.is_some() => return,
            None => &DEFAULT,
        };
        let line = Line::new(format, &Sent::routed(&self.request), &self.client.worker);
        self.details().line = Some(line);
    }

    /// Called once the request has been routed.
    pub(super) fn details(&mut self) -> &mut Details {
        let bytes = match &self.log.details {
            Some(details) => details.request_head_bytes,
            None => Sent::routed(&self.request).head_bytes(),
        };
        self.details_with(bytes)
    }

    fn details_with(&mut self, request_head_bytes: u64) -> &mut Details {
        let history = &mut self.log.history;
        self.log.details.get_or_insert_with(|| {
            Box::new(Details {
                tries: history.tries.insert(Rc::default()).clone(),
                request_head_bytes,
                response_head_bytes: 0,
                line: None,
                trace: None,
            })
        })
    }

    #[cold]
    pub(super) fn finish_details(&self, details: &Details, ended: Instant) {
        self.count_for_ingress(details, ended);
        if let Some(trace) = &details.trace {
            self.record_spans(trace, details, ended);
        }
        if let Some(line) = &details.line
            && self.log.is_wanted
        {
            let text = line.render(self, details, ended) + "\n";
            self.client.worker.options().access_log_output.write(&text);
        }
    }
}

impl Details {
    /// Called with the head as the backend has sent it.
    #[cold]
    pub fn note_backends_head(&mut self, head: &ResponseHead) {
        if let Some(line) = &mut self.line {
            line.keep_headers(head, |field| match field {
                Field::UpstreamHeader(name) => Some(name),
                _ => None,
            });
        }
    }

    /// Called with the head as the client gets it.
    #[cold]
    pub fn note_response(&mut self, head: &ResponseHead) {
        let phrase = head.line.status.canonical_reason().unwrap_or_default();
        let status_line = "HTTP/1.1 200 \r\n".len() + phrase.len();
        self.response_head_bytes = super::line::head_bytes(status_line, head.fields());
        if let Some(line) = &mut self.line {
            line.keep_headers(head, |field| match field {
                Field::SentHeader(name) => Some(name),
                _ => None,
            });
        }
    }
}
