import { expect, test } from "vitest";
import { parseAnswer } from "./contract.ts";

test.for([
  ["all is well", undefined],
  ['checking\r\n{"shouldBid":false,"reason":"busy"}\r\n', { shouldBid: false, reason: "busy" }],
  ['\ufeff{\n  "should_wait": true\n}', { shouldWait: true }],
  ['{"ShouldBid":"False"}', { shouldBid: false }],
])("%j is read as %j", ([text, answer]) => {
  expect(parseAnswer(text)).toEqual(answer);
});

test.for([
  "{'shouldBid': False}",
  '{"shouldBid":0}',
  '{"shouldBid":true,"shouldWait":"yes"}',
  '{"shouldBid":false}\ndone',
])("%j is an error, not a yes", (text) => {
  expect(() => parseAnswer(text)).toThrow("does not end with JSON");
});
