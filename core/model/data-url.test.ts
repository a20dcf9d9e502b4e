import { expect, test } from "vitest";
import { parseDataUrl } from "./data-url.ts";

test.for([
  ["data:,100%25 s%C3%A5 50% ø", "application/octet-stream", "100% så 50% ø"],
  ["data:Text/Plain;charset=utf-8;base64,aGVs\r\n  bG8=", "text/plain", "hello"],
  ["data:application/gzip;base64,", "application/gzip", ""],
])("%j is read", ([url, mediaType, text]) => {
  const content = parseDataUrl(url);
  expect([content.mediaType, Buffer.from(content.bytes).toString()]).toEqual([mediaType, text]);
});

test.for([
  ["https://example.com/x.wasm", "is not a data URL"],
  ["data:;base64,$(base64 x.wasm)", 'contains "$"'],
  ["data:;base64,aGVsb", "is cut short"],
])("%j is refused", ([url, message]) => {
  expect(() => parseDataUrl(url)).toThrow(message);
});
