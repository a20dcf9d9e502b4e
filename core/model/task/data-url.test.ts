import { expect, test } from "vitest";
import { checkDataUrl, parseDataUrl } from "./data-url.ts";

test.for([
  ["data:,100%25 s%C3%A5 50% ø", "application/octet-stream", "100% så 50% ø"],
  ["data:Text/Plain;charset=utf-8;base64,aGVs\r\n  bG8=", "text/plain", "hello"],
  ["data:application/gzip;base64,", "application/gzip", ""],
])("%j is read", ([url, mediaType, text]) => {
  const content = parseDataUrl(checkDataUrl(url));
  expect([content.mediaType, Buffer.from(content.bytes).toString()]).toEqual([mediaType, text]);
});

test.for([
  ["https://example.com/x.wasm", "is not a data URL"],
  ["data:;base64,$(base64 x.wasm)", 'contains "$"'],
  ["data:;base64,aGVsb", "is cut short"],
  ["data:;base64,aGVs\u202fbG8=", 'contains "\u202f"'],
  ["data:;base64,aGk=aGk=", 'contains "=a"'],
  [`data:,${"%".repeat(300_000)}`, "must be base64"],
])("URL %# is refused", ([url, message]) => {
  expect(() => checkDataUrl(url)).toThrow(message);
});
