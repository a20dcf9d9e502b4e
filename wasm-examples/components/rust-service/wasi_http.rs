//! The few calls of wasi:http that the example needs, in the canonical ABI, so that it builds with
//! `rustc` alone. With Cargo and the target wasm32-wasip2, use the crate `wasip2` instead.
use std::alloc::{alloc, realloc, Layout};

type Handle = u32;

#[repr(transparent)]
pub struct IncomingRequest(Handle);
#[repr(transparent)]
pub struct ResponseOutparam(Handle);

/// Where a call stores a `result`: its tag in the first byte, and its value from the second word.
#[derive(Default)]
#[repr(C, align(8))]
struct Returned([u32; 10]);

#[link(wasm_import_module = "wasi:http/types@0.2.10")]
extern "C" {
    #[link_name = "[method]incoming-request.consume"]
    fn consume(request: Handle, returned: *mut Returned);
    #[link_name = "[method]incoming-body.stream"]
    fn open_input(body: Handle, returned: *mut Returned);
    #[link_name = "[constructor]fields"]
    fn new_fields() -> Handle;
    #[link_name = "[method]fields.append"]
    fn append(fields: Handle, name: *const u8, name_length: usize, value: *const u8, value_length: usize, returned: *mut Returned);
    #[link_name = "[constructor]outgoing-response"]
    fn new_response(headers: Handle) -> Handle;
    #[link_name = "[method]outgoing-response.set-status-code"]
    fn set_status(response: Handle, status: u32) -> u32;
    #[link_name = "[method]outgoing-response.body"]
    fn body_of(response: Handle, returned: *mut Returned);
    /// The parameters after `response` hold an error code, if `is_error` is 1.
    #[link_name = "[static]response-outparam.set"]
    fn send(reply: Handle, is_error: u32, response: Handle, _: u32, _: u64, _: u32, _: u32, _: u32, _: u32);
    #[link_name = "[method]outgoing-body.write"]
    fn open_output(body: Handle, returned: *mut Returned);
    #[link_name = "[static]outgoing-body.finish"]
    fn finish(body: Handle, has_trailers: u32, trailers: Handle, returned: *mut Returned);
}

#[link(wasm_import_module = "wasi:io/streams@0.2.10")]
extern "C" {
    #[link_name = "[method]input-stream.blocking-read"]
    fn read(stream: Handle, length_max: u64, returned: *mut Returned);
    #[link_name = "[method]output-stream.blocking-write-and-flush"]
    fn write(stream: Handle, bytes: *const u8, length: usize, returned: *mut Returned);
    #[link_name = "[resource-drop]output-stream"]
    fn drop_output(stream: Handle);
}

const READ_BYTES_MAX: u64 = 65_536;
/// WASI allows no more in one blocking write.
const WRITE_BYTES_MAX: usize = 4096;
/// The tag of `stream-error` at the end of a stream.
const CLOSED: u8 = 1;

/// Makes a call that returns a `result`, and gives the first two words of its value or its error.
fn call(function: impl FnOnce(*mut Returned)) -> Result<[u32; 2], [u32; 2]> {
    let mut returned = Returned::default();
    function(&mut returned);
    let [tag, first, second, ..] = returned.0;
    if tag as u8 == 0 { Ok([first, second]) } else { Err([first, second]) }
}

/// Gives `None` if the body was cut short.
pub fn read_body(IncomingRequest(request): IncomingRequest) -> Option<Vec<u8>> {
    let [body, _] = call(|to| unsafe { consume(request, to) }).ok()?;
    let [stream, _] = call(|to| unsafe { open_input(body, to) }).ok()?;
    let mut all = Vec::new();
    loop {
        match call(|to| unsafe { read(stream, READ_BYTES_MAX, to) }) {
            Ok([at, length]) => all.append(&mut unsafe {
                Vec::from_raw_parts(at as *mut u8, length as usize, length as usize)
            }),
            Err([error, _]) => return (error as u8 == CLOSED).then(|| all),
        }
    }
}

pub fn respond(ResponseOutparam(reply): ResponseOutparam, status: u32, media_type: &str, content: &[u8]) {
    unsafe {
        let headers = new_fields();
        for (name, value) in [("content-type", media_type), ("content-length", &content.len().to_string())] {
            call(|to| append(headers, name.as_ptr(), name.len(), value.as_ptr(), value.len(), to)).unwrap();
        }
        let response = new_response(headers);
        assert_eq!(set_status(response, status), 0);
        let [body, _] = call(|to| body_of(response, to)).unwrap();
        send(reply, 0, response, 0, 0, 0, 0, 0, 0);
        let [stream, _] = call(|to| open_output(body, to)).unwrap();
        for part in content.chunks(WRITE_BYTES_MAX) {
            // A write fails once the client has gone.
            if call(|to| write(stream, part.as_ptr(), part.len(), to)).is_err() {
                return;
            }
        }
        drop_output(stream);
        let _ = call(|to| finish(body, 0, 0, to));
    }
}

/// The host calls this to allocate the lists that it returns.
#[no_mangle]
unsafe extern "C" fn cabi_realloc(old: *mut u8, old_size: usize, align: usize, size: usize) -> *mut u8 {
    let new = match (old_size, size) {
        (0, 0) => align as *mut u8,
        (0, _) => alloc(Layout::from_size_align_unchecked(size, align)),
        _ => realloc(old, Layout::from_size_align_unchecked(old_size, align), size),
    };
    assert!(!new.is_null(), "out of memory");
    new
}
