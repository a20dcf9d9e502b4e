import { expect, test } from "vitest";
import { readSubmission } from "./job-schema.ts";

const read = (task, job) =>
  readSubmission({
    Type: "batch",
    Tasks: [{ Name: "t", Engine: { Type: "any" }, ...task }],
    ...job,
  });
const source = (Type, Params) => ({ InputSources: [{ Source: { Type, Params }, Target: "/in" }] });
const s3 = (params) => source("s3", { Bucket: "bucket", ...params });
const publisher = (params) => ({
  Publisher: { Type: "s3", Params: { Bucket: "bucket", ...params } },
});

test.for([
  [source("urlDownload", { URL: "file:///etc/passwd" }), "is not an http or https URL"],
  [source("ipfs", { CID: "QmTooShort" }), "is not a CID"],
  [source("ipfs", { CID: "bafkqaaa/../other" }), "is not a CID"],
  [s3({ Bucket: "s3://bucket" }), "is not a bucket's name"],
  [s3({ Bucket: "host.example#" }), "is not a bucket's name"],
  [s3({ Region: "x.example/" }), "is not a region"],
  [s3({ Endpoint: "minio:9000" }), "is not an http or https URL"],
  [s3({ Endpoint: "https://me:secret@s3.example" }), "An endpoint has no user"],
  [s3({ Key: "../other/key" }), "can't be a key"],
  [s3({ Filter: "*.csv" }), "is not a regular expression"],
  [s3({ Filter: "(abc|d){1000}" }), "is too complex"],
  [s3({ Key: "all/", VersionID: "1" }), "are for one object"],
  [s3({ Key: "one", ChecksumSHA256: "abc" }), "is not a SHA-256 digest"],
  [s3({ Partition: { Type: "regex" } }), "needs a Pattern"],
  [s3({ Partition: { Pattern: "x" } }), "the type none needs no other field"],
  [
    s3({ Partition: { Type: "substring", StartIndex: 2, EndIndex: 2 } }),
    "an EndIndex past its StartIndex",
  ],
  [s3({ Partition: { Type: "date", DateFormat: "YYYY-MM-DD" } }), "is not a date layout"],
  [publisher({}), "Key: is missing"],
  [publisher({ Key: "{jobId}" }), '"{jobId}" is not a placeholder'],
  [publisher({ Key: "k", Encoding: "zip" }), "is not a known value"],
])("mistake %# is refused", ([task, message]) => {
  expect(() => read(task)).toThrow(message);
});

test("what Bacalhau's clients send for unset fields is taken, and a read job reads the same again", () => {
  const unset = {
    key: "",
    filter: "",
    region: "",
    endpoint: "",
    versionID: "",
    checksumSHA256: "",
  };
  const Partition = { Type: "", Pattern: "", StartIndex: 0, EndIndex: 0, DateFormat: "" };
  const { spec } = read({
    ...source("S3", { bucket: "bucket", ...unset, Partition }),
    ...publisher({ Key: "{jobID}" }),
  });
  expect(spec.Tasks[0].InputSources[0].Source).toEqual({
    Type: "s3",
    Params: { Bucket: "bucket", Key: "", Partition: { Type: "none" } },
  });
  expect(readSubmission(JSON.parse(JSON.stringify(spec))).spec).toEqual(spec);
});

test.for([
  [{ Type: "ops" }, "{jobID}", true],
  [{ Type: "ops" }, "{partitionIndex}", true],
  [{ Count: 2 }, "{nodeID}", true],
  [{ Type: "ops" }, "{nodeID}", false],
  [{ Count: 2 }, "{partitionIndex}", false],
  [{ Count: 2 }, "folder/", false],
  [{}, "fixed", false],
])("%j with the key %s warns of overwriting: %s", ([job, Key, warns]) => {
  expect(read(publisher({ Key }), job).warnings.length > 0).toBe(warns);
});
