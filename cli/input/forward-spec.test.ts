import { expect, test } from "vitest";
import { parseJobSpec, parseNodeSpec } from "./forward-spec.ts";

const flat = ({ local, remote }) => [local.host, local.port, remote];

test.for([
  ["80", "127.0.0.1", undefined, "127.0.0.1:80"],
  ["8080:80", "127.0.0.1", 8080, "127.0.0.1:80"],
  ["LocalHost:22", "127.0.0.1", undefined, "127.0.0.1:22"],
  ["8554:Camera.local:554", "127.0.0.1", 8554, "camera.local:554"],
  ["[::1]:2222:[::1]:22", "::1", 2222, "[::1]:22"],
  ["0.0.0.0:8080:10.0.0.2:80", "0.0.0.0", 8080, "10.0.0.2:80"],
])("%s on a node", ([text, ...expected]) => {
  expect(flat(parseNodeSpec(text))).toEqual(expected);
});

test.for([
  ["8080", "127.0.0.1", 8080, undefined],
  ["web", "127.0.0.1", undefined, "web"],
  ["0.0.0.0:8080:web", "0.0.0.0", 8080, "web"],
])("%s of a job", ([text, ...expected]) => {
  expect(flat(parseJobSpec(text))).toEqual(expected);
});

test.for(["", "web", "8080:", "70000:80", "8080:70000", ":8080:a:80", "a:b:1:c:80", "8080:a b:80"])(
  "%j is refused",
  (text) => {
    expect(() => parseNodeSpec(text)).toThrow(/is not a/);
  },
);
