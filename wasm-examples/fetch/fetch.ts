// AssemblyScript. Makes an HTTP request for each argument: "URL", or "METHOD URL BODY HEADERS…".
import { http_request } from "./wasi-http";

const METHODS = ["GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH"];
const PROBLEMS = [
  "",
  "invalid URL",
  "network error",
  "timeout",
  "host not allowed",
  "too large",
  "bad input",
  "memory error",
];

const replyHeaders = new ArrayBuffer(8192);
const replyBody = new ArrayBuffer(1 << 20);
const numbers = memory.data(16);

function addressOf(buffer: ArrayBuffer): usize {
  return changetype<usize>(buffer);
}

function request(words: string[]): u32 {
  const isPlain = words.length === 1;
  const url = String.UTF8.encode(words[isPlain ? 0 : 1]);
  const body = String.UTF8.encode(words.length > 2 ? words[2] : "");
  const headers = String.UTF8.encode(words.slice(3).join("\n"));
  // Each length holds the buffer's size before the call, and the bytes filled after it.
  store<u32>(numbers, replyHeaders.byteLength);
  store<u32>(numbers, replyBody.byteLength, 4);
  return http_request(
    isPlain ? 0 : METHODS.indexOf(words[0]),
    addressOf(url),
    url.byteLength,
    addressOf(headers),
    headers.byteLength,
    addressOf(body),
    body.byteLength,
    addressOf(replyHeaders),
    numbers,
    addressOf(replyBody),
    numbers + 4,
    numbers + 8,
  );
}

let failures = 0;
for (let index = 1; index < process.argv.length; index++) {
  const result = request(process.argv[index].split(" "));
  if (result === 0) {
    const text = String.UTF8.decodeUnsafe(addressOf(replyBody), load<u32>(numbers, 4));
    console.log(`${load<u32>(numbers, 8)} ${text}`);
    const headers = String.UTF8.decodeUnsafe(addressOf(replyHeaders), load<u32>(numbers));
    process.stderr.write(`${headers}\n`);
  } else {
    console.log(PROBLEMS[result]);
    failures++;
  }
}
process.exit(failures > 0 ? 1 : 0);
