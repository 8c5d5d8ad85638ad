//! The matcher, as data planes call it.

use http::HeaderMap;
use tombolo_model::matching::Request;

mod guards;
mod matching;

fn get<'a>(path: &'a str, headers: &'a HeaderMap) -> Request<'a> {
    Request {
        host: "a.test",
        path,
        query: "",
        method: "GET",
        headers,
        tls: false,
        server_name: None,
    }
}
