import { expect, test } from "vitest";
import { withoutCredentials } from "./logger.ts";

const SECRET = "s3cr3t-".padEnd(32, "x");

test.for([
  [`--join dunlin1.aGk.fingerprint.${SECRET} failed`, "--join dunlin1.*** failed"],
  [`Bearer dunlin_${SECRET}`, "Bearer dunlin_***"],
  [`GET https://ada:p@${SECRET}@example.com/a@b`, "GET https://***@example.com/a@b"],
  [
    `/k?X-Amz-Credential=${SECRET}&a=1&X-Amz-Signature=${SECRET}`,
    "/k?X-Amz-Credential=***&a=1&X-Amz-Signature=***",
  ],
  [`/r.tar.gz?expires=1&signature=${SECRET}`, "/r.tar.gz?expires=1&signature=***"],
])("a log line keeps no credential from %s", ([text, expected]) => {
  expect(JSON.parse(withoutCredentials(JSON.stringify({ error: text, next: "a@b" })))).toEqual({
    error: expected,
    next: "a@b",
  });
});
