import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../test/support/environment.ts";
import { readSample } from "./read-sample.ts";

const NOON = Date.UTC(2030, 0, 31, 12);

async function read(content) {
  const path = join(scratch(), "sample.jsonl");
  writeFileSync(path, content);
  const messages = await readSample(path, { MQTT: { Topic: "$share/g/in/+" } }, false);
  return messages.map(({ topic, atMs, payload }) => [topic, atMs - NOON, payload.toString()]);
}

test("a sample may give content, topics and times in several ways", async () => {
  const text = `21.50

"a\\nb"
{"time": "2030-01-31 12:00", "topic": "in/a", "payload": {"payload": [1.0, "},"], "id": 12345678901234567890} }
{"text": 1.0, "time": ${NOON + 5}}
{"base64": "w6k=", "time": "2030-01-31T13:00:01.5+01:00"}
{"tst":"2030-01-31T13:00:02.291066Z+0100","topic":"in/b","qos":0,"retain":0,"payloadlen":0,"payload":null}
{"tst":${NOON / 1000 + 3},"topic":"in/b","qos":1,"retain":0,"payloadlen":2,"mid":1,"payload":"{}"}
[1, 2]`;
  const expected = [
    ["in/test", 0, "21.50"],
    ["in/test", 0, "a\nb"],
    ["in/a", 0, '{"payload": [1.0, "},"], "id": 12345678901234567890}'],
    ["in/test", 5, "1.0"],
    ["in/test", 1500, "é"],
    ["in/b", 2291, ""],
    ["in/b", 3000, "{}"],
    ["in/test", 3000, "[1, 2]"],
  ];
  expect(await read(text)).toEqual(expected);
  const windows = Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}\r\n`, "utf16le");
  expect(await read(windows)).toEqual(expected);
});

test("a list of failed messages is read by time, without refused output", async () => {
  const item = (ms, text, IsOutput = false) => ({
    NodeID: "pi",
    Time: new Date(NOON + ms),
    JobVersion: 1,
    Reason: "no",
    IsOutput,
    Topic: "in/a",
    Size: text.length,
    Payload: btoa(text),
  });
  const items = [item(9, "b"), item(0, "out", true), item(1, "a")];
  expect(await read(JSON.stringify(items, null, 2))).toEqual([
    ["in/a", 1, "a"],
    ["in/a", 9, "b"],
  ]);
  await expect(read(JSON.stringify([{ ...items[0], Size: 70_000 }]))).rejects.toThrow(
    "message 1: The list has only 1 of this message's 70000 bytes",
  );
});

test.each([
  ["1\nopen", ':2: "open" is not JSON'],
  ['{"sensor": "a", "value": 1}', ':1: A message has no field "sensor"'],
  ['{"topic": "in/a"}', "exactly one of text, payload and base64"],
  ['{"base64": "é"}', "not base64"],
  ['{"text": "", "time": 1896091260}', "looks like seconds"],
  ['{"text": "", "time": "2030-02-30T12:00:00Z"}', "is not a time"],
  ['{"text": "", "time": "01/02/2030 12:00"}', "is not a time"],
  ['{"text": "", "time": 2}\n{"text": "", "time": 1}', ":2: Its time is before"],
  ['{"text": "", "topic": "out/a"}', 'in/+ does not match "out/a"'],
  ["\n", "has no messages"],
])("%j is refused", (content, reason) => expect(read(content)).rejects.toThrow(reason));
