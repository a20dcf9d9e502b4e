import fc from "fast-check";
import { expect } from "vitest";
import { stringify } from "yaml";
import { parseDocument } from "../../core/jobfile/document.ts";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { compileDateFormat } from "../../core/model/object-selection.ts";
import { formatConstraint, parsePairs, parseSelector } from "../../core/model/selectors.ts";
import { checkDataUrl, formatDataUrl, parseDataUrl } from "../../core/model/task/data-url.ts";
import { checkKeyTemplate, expandKey, labelsIn } from "../../core/model/task/key-template.ts";
import { hostPath, wasmJob } from "../support/guests.ts";
import {
  anyText,
  bytes,
  damaged,
  joined,
  misfilled,
  mistyped,
  property,
  soup,
  unlessRefused,
} from "../support/properties.ts";

property(
  "a data URL reads back",
  [fc.constantFrom("a/b", "text/plain"), bytes(50)],
  (mediaType, bytes) =>
    expect(parseDataUrl(checkDataUrl(formatDataUrl({ mediaType, bytes })))).toEqual({
      mediaType,
      bytes,
    }),
);

property(
  "percent-encoded data is read as fetch reads it",
  [soup(..."%%%aF09g+,;é😀", "%00", "%ff")],
  async (data) => {
    const fetched = await (await fetch(`data:,${data}`)).arrayBuffer();
    expect(parseDataUrl(checkDataUrl(`data:,${data}`)).bytes).toEqual(Buffer.from(fetched));
  },
  2,
);

property(
  "base64 that passes the check is read as atob reads it",
  [mistyped(fc.base64String())],
  (data) => {
    if (!unlessRefused(() => checkDataUrl(`data:;base64,${data}`))) return;
    const plain = data.replace(/[\s=]/g, "").replaceAll("-", "+").replaceAll("_", "/");
    expect(parseDataUrl(`data:;base64,${data}`).bytes.toString("latin1")).toBe(atob(plain));
  },
  20,
);

const scalar = fc.oneof(fc.string({ unit: "grapheme" }), soup(..."!&*:-#|>'\"\\ \n\t1a{["));
const { tree } = fc.letrec((tie) => ({
  tree: fc.dictionary(
    scalar.filter((key) => key !== "<<"),
    tie("value"),
    { minKeys: 1, maxKeys: 3, noNullPrototype: true },
  ),
  value: fc.oneof(
    { maxDepth: 3 },
    scalar,
    fc.integer(),
    fc.double({ noNaN: true, min: 0, max: 1e30 }),
    fc.array(tie("value"), { maxLength: 3 }),
    tie("tree"),
  ),
}));
const numbersAsText = (value) =>
  JSON.parse(JSON.stringify(value), (_, each) => (typeof each === "number" ? `${each}` : each));
const encoding = fc.constantFrom(
  (text) => Buffer.from(text),
  (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`),
  (text) => Buffer.from(`\ufeff${text}`, "utf16le"),
  (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
);
const notation = fc.constantFrom(
  (value) => JSON.stringify(value),
  (value) => JSON.stringify(value, null, "\t"),
  (value) => stringify(value, { blockQuote: false, lineWidth: 0, doubleQuotedAsJSON: true }),
);

property(
  "a document reads the same as JSON or YAML, however it was saved",
  [tree, notation, encoding],
  (value, write, save) => expect(parseDocument(save(write(value)))).toEqual(numbersAsText(value)),
);

property(
  "a damaged document is refused, or is plain data",
  [damaged(fc.tuple(tree, notation, encoding).map(([value, write, save]) => save(write(value))))],
  (file) => {
    const value = unlessRefused(() => parseDocument(file)) ?? null;
    expect(JSON.parse(JSON.stringify(value))).toEqual(value);
  },
);

const source = (Type, Params) => ({ Source: { Type, Params }, Target: `/${Type}` });
const JOBS = [
  wasmJob(Buffer.from("\0asm\x01\0\0\0"), ["a"], {
    Labels: { site: "oslo" },
    Retry: { Attempts: 2, Backoff: "1m30s" },
    Constraints: [{ Key: "cores", Operator: "gt", Values: ["2"] }],
    task: {
      InputSources: [
        hostPath("/var/log", "/in"),
        source("urlDownload", { URL: "https://a.example/f" }),
        source("ipfs", { CID: "bafkqaaa/a" }),
        source("s3", {
          Bucket: "logs",
          Key: "a/",
          Endpoint: "https://s3.example",
          Filter: "\\.csv$",
          Partition: { Type: "date", DateFormat: "2006/01" },
        }),
      ],
      ResultPaths: [{ Name: "out", Path: "/out" }],
      Publisher: { Type: "s3", Params: { Bucket: "results", Key: "{jobID}/{label:site}" } },
      Network: { Type: "HTTP", Domains: [".a.example:8443"] },
      Timeouts: { ExecutionTimeout: "5m" },
    },
  }),
  {
    Type: "service",
    Disconnect: { ReplaceAfter: "1h" },
    Tasks: [
      {
        Name: "main",
        Engine: {
          Type: "docker",
          Params: { Image: "a.example:5000/b:1", EnvironmentVariables: ["A=b"] },
        },
        Env: { B: "c" },
        Devices: ["/dev/video0"],
        Resources: { CPU: "500m", Memory: "1.5GiB", Disk: "1GB", GPU: "1" },
        Network: { Type: "Bridge", Ports: [{ Name: "http", Static: 8080, Target: 80 }] },
      },
    ],
  },
];

property(
  "a job with any one mistake is refused, or can be posted back unchanged",
  [
    fc.oneof(
      { arbitrary: misfilled(fc.constantFrom(...JOBS)), weight: 50 },
      { arbitrary: fc.constantFrom(...JOBS), weight: 1 },
    ),
  ],
  (job) => {
    const read = () => readSubmission(job).spec;
    const spec = JOBS.includes(job) ? read() : unlessRefused(read);
    if (spec) expect(readSubmission(parseDocument(JSON.stringify(spec))).spec).toEqual(spec);
  },
  10,
);

const word = fc.stringMatching(/^[a-z0-9][\w./-]{0,5}$/);
const constraintWith = (operators, Values) =>
  fc.record({ Key: word, Operator: fc.constantFrom(...operators), Values });
const constraints = fc.array(
  fc.oneof(
    constraintWith(["exists", "!"], fc.constant([])),
    constraintWith(["=", "==", "!="], fc.tuple(word)),
    constraintWith(["gt", "lt"], fc.tuple(fc.integer().map(String))),
    constraintWith(["in", "notin"], fc.array(word, { minLength: 1, maxLength: 3 })),
  ),
  { maxLength: 4 },
);
const selectorOf = (list) => list.map(formatConstraint).join(", ");

property("a printed selector reads back", [constraints], (list) =>
  expect(parseSelector(selectorOf(list))).toEqual(list),
);

property(
  "a mistyped selector is refused, or loses nothing but spaces and commas",
  [mistyped(constraints.map(selectorOf))],
  (text) => {
    const list = unlessRefused(() => parseSelector(text));
    if (list) expect(selectorOf(list).replace(/[\s,]/g, "")).toBe(text.replace(/[\s,]/g, ""));
  },
);

property(
  "pairs read back, whatever their values hold",
  [fc.dictionary(fc.oneof(word, fc.constant("__proto__")), fc.oneof(anyText, soup(..."=a,")))],
  (labels) => {
    const entries = Object.entries(labels);
    expect(Object.entries(parsePairs(entries.map((pair) => pair.join("="))))).toEqual(entries);
  },
);

const date = fc.date({ min: new Date(0), max: new Date("9999-01-01"), noInvalidDate: true });

property(
  "a key template is filled piece by piece, and values are not read again",
  [fc.array(fc.nat(5)), soup("{jobID}", "$&", "a"), date],
  (picks, site, at) => {
    const [day, time] = at.toISOString().replace(/[-:]/g, "").split(/[T.]/);
    const table = Object.entries({
      "{jobID}": "j",
      "{partitionIndex}": "3",
      "{label:site}": site,
      "{date}": day,
      "{time}": time,
      "a/": "a/",
    });
    const [template, key] = [0, 1].map((side) => picks.map((pick) => table[pick][side]).join(""));
    const facts = { jobId: "j", partition: 3, labels: { site }, atMs: at.getTime() };
    expect(expandKey(checkKeyTemplate(template), facts)).toBe(key);
    expect(labelsIn(template)).toEqual(picks.filter((pick) => pick === 2).map(() => "site"));
  },
);

property(
  "a date layout matches the whole of any date written in it",
  [
    fc.array(
      joined(
        fc.constantFrom("2006", "06", "01", "Jan", "02", "15", "04", "05"),
        fc.constantFrom(..."/-.T(+"),
      ),
      { minLength: 1, maxLength: 6 },
    ),
    date,
  ],
  (pieces, at) => {
    const [year, month, day, hour, minute, second] = at.toISOString().split(/\D/);
    const Jan = at.toUTCString().split(" ")[2];
    const parts = {
      2006: year,
      "06": year.slice(2),
      "01": month,
      Jan,
      "02": day,
      15: hour,
      "04": minute,
      "05": second,
    };
    const written = pieces.map((piece) => parts[piece.slice(0, -1)] + piece.at(-1)).join("");
    expect(compileDateFormat(pieces.join("")).matches(written)).toBe(true);
  },
  2,
);
