//! A wasi:http handler. POST numbers to it, and it answers with their summary.
mod wasi_http;

use wasi_http::{read_body, respond, IncomingRequest, ResponseOutparam};

#[export_name = "wasi:http/incoming-handler@0.2.10#handle"]
extern "C" fn handle(request: IncomingRequest, reply: ResponseOutparam) {
    match read_body(request).and_then(|body| summarise(&body)) {
        Some(summary) => respond(reply, 200, "application/json", summary.as_bytes()),
        None => respond(reply, 400, "text/plain", b"Send numbers.\n"),
    }
}

fn summarise(body: &[u8]) -> Option<String> {
    let readings = std::str::from_utf8(body)
        .ok()?
        .split(|c: char| c == ',' || c.is_whitespace())
        .filter(|word| !word.is_empty())
        .map(|word| word.parse::<f64>().ok())
        .collect::<Option<Vec<_>>>()?;
    let count = readings.len();
    let mean = readings.iter().sum::<f64>() / count as f64;
    mean.is_finite().then(|| format!(r#"{{"count":{count},"mean":{mean}}}"#))
}
