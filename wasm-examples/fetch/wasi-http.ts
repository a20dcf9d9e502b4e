@external("wasi:http/requests", "http_request")
export declare function http_request(
  method: u32,
  url: usize,
  urlLength: u32,
  headers: usize,
  headersLength: u32,
  body: usize,
  bodyLength: u32,
  replyHeaders: usize,
  replyHeadersLength: usize,
  replyBody: usize,
  replyBodyLength: usize,
  status: usize,
): u32;
