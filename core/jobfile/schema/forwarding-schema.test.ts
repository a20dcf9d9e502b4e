import { expect, test } from "vitest";
import { needsOf } from "../../model/fit.ts";
import { storesEachRun } from "../../model/job-spec.ts";
import { readSubmission } from "./job-schema.ts";

const STREAM = { Type: "daemon", Trigger: { MQTT: { Topic: "sensors/#" } } };
const CRON = { Type: "daemon", Trigger: { Cron: "@hourly" } };
const URL = "https://ingest.example.com/";
const http = (params) => ({ Publisher: { Type: "http", Params: { URL, ...params } } });
const s3 = (params) => ({
  Publisher: { Type: "s3", Params: { Bucket: "bucket", Key: "in", ...params } },
});
const RESULTS = { ResultPaths: [{ Name: "out", Path: "/out" }] };
const specOf = (task, job = STREAM) =>
  readSubmission({ Tasks: [{ Name: "t", Engine: { Type: "any" }, ...task }], ...job }).spec;

const needsFor = (spec) => needsOf(spec, spec.Tasks[0]);

test.for([
  [http({ URL: "ftp://example.com" }), "is not an http or https URL"],
  [http({ URL: "https://me:hunter2@example.com" }), "must not hold a user or a password"],
  [http({ Headers: { authorization: "Bearer hunter2" } }), "must not be written into a job"],
  [http({ Headers: { "X-API-Key": "hunter2" } }), "must not be written into a job"],
  [http({ Headers: { "X-Site": "hunter2\r\nHost: other" } }), "must be one line of ASCII"],
  [http({ Headers: { "X Site": "a" } }), "can't be a key"],
  [http({ Headers: { "X-Site": "a", "x-site": "b" } }), "is given twice"],
  [http({ Headers: { "Idempotency-Key": "a" } }), "is a header that Dunlin controls"],
  [http({ Batch: { Bytes: "1GiB" } }), "must be from 1 KiB to 8 MiB"],
  [http({ Batch: { Wait: "25h" } }), "must be at most 24h"],
  [{ ...http(), ...RESULTS }, "sends only stdout", { Type: "batch" }],
  [{ ...s3(), ...RESULTS }, "sends only stdout under this trigger"],
  [s3({ Batch: { Size: 5 } }), "publishes each run by itself", CRON],
  [s3({ Key: "{executionID}" }), "has no {executionID}"],
  [s3({ Key: "k".repeat(1000) }), "leaves no space"],
])("mistake %# is refused, and the error quotes no secret", ([task, message, job]) => {
  expect(() => specOf(task, job)).toThrow(message);
  expect(() => specOf(task, job)).not.toThrow("hunter2");
});

test("the optional fields stay absent unless they are set", () => {
  const stored = (task) => JSON.parse(JSON.stringify(specOf(task).Tasks[0].Publisher.Params));
  expect(stored(http())).toEqual({ URL, Encoding: "plain" });
  expect(stored(s3())).toEqual({ Bucket: "bucket", Key: "in", Encoding: "gzip" });
});

test("s3 stores each run of a cron daemon, and needs a newer agent only for a stream", () => {
  const facts = (spec) => [storesEachRun(spec), needsFor(spec).newerFields];
  expect(facts(specOf(s3(), CRON))).toEqual([true, []]);
  expect(facts(specOf(s3()))).toEqual([false, ["batching for s3"]]);
  expect(facts(specOf(http(), CRON))).toEqual([false, []]);
  expect(needsFor(specOf(http({ Headers: { Cookie: "secret:a" } }))).publishers).toEqual(["http"]);
});
