import fc from "fast-check";
import { expect } from "vitest";
import { parseAnswer } from "../../agent/bidding/probes/contract.ts";
import { reportSchema } from "../../core/jobfile/schema/node-schema.ts";
import { RUNS_MAX } from "../../core/model/execution.ts";
import { formatJoinToken, parseJoinToken } from "../../core/protocol/join-token.ts";
import { encodeMessage } from "../../core/protocol/messages.ts";
import { downTopic, senderOf, upTopic } from "../../core/protocol/topics.ts";
import { decodeUp } from "../../core/protocol/up-schema.ts";
import { PROTOCOL_VERSION } from "../../core/protocol/versions.ts";
import { readForm } from "../../orchestrator/api/framework/form.ts";
import { PAGING, pageOf, pagingParams } from "../../orchestrator/api/framework/paging.ts";
import {
  anyText,
  bytes,
  damaged,
  misfilled,
  mistyped,
  property,
  soup,
  unlessRefused,
} from "../support/properties.ts";

const base64url = (length) =>
  fc
    .uint8Array({ minLength: length, maxLength: length })
    .map((array) => Buffer.from(array).toString("base64url"));
const token = fc.record({
  url: fc.webUrl({ validSchemes: ["https"] }),
  caFingerprint: base64url(32),
  secret: base64url(24),
});

property(
  "a join token reads back, wherever a terminal has wrapped it",
  [token, fc.nat(150)],
  (given, at) => {
    const text = formatJoinToken(given);
    expect(parseJoinToken(`${text.slice(0, at)}\r\n ${text.slice(at)}\n`)).toEqual(given);
  },
  2,
);

property(
  "a join token that is cut short is refused",
  [token.map(formatJoinToken), fc.nat()],
  (text, at) => expect(() => parseJoinToken(text.slice(0, at % text.length))).toThrow("not whole"),
  2,
);

property(
  "a mistyped join token is refused, or still names an HTTPS address",
  [mistyped(token.map(formatJoinToken))],
  (text) =>
    expect(new URL(unlessRefused(() => parseJoinToken(text))?.url ?? "https://a").protocol).toBe(
      "https:",
    ),
  2,
);

const id = fc.stringMatching(/^[\w-]{1,32}$/);
const CHANNELS = ["info", "presence", "reports"];
const topic = fc.tuple(id, fc.constantFrom(...CHANNELS)).map((parts) => upTopic(...parts));

property(
  "only a node's own three topics name it as their sender",
  [fc.oneof(topic, mistyped(topic), id.map(downTopic))],
  (text) => {
    const [, keyId = ""] = text.split("/");
    const isOwn =
      /^[\w-]+$/.test(keyId) && CHANNELS.some((channel) => upTopic(keyId, channel) === text);
    expect(senderOf(text)).toBe(isOwn ? keyId : undefined);
  },
);

const just = fc.constant;
const count = fc.nat();
const words = fc.array(anyText, { maxLength: 2 });
const run = fc.integer({ min: 1, max: RUNS_MAX });
const reportOf = (type, fields) =>
  fc.record({ jobId: id, jobVersion: count, executionId: id, type: just(type), ...fields });
const report = fc.oneof(
  reportOf("bid", { fetchBytes: count }),
  reportOf("declined", { refusal: fc.record({ reason: anyText, temporary: fc.boolean() }) }),
  reportOf("notice", { run, message: anyText }),
  reportOf("listening", { run, endpoints: fc.tuple(fc.record({ name: id, addresses: words })) }),
  reportOf("finished", {
    run,
    outcome: fc.record({
      output: fc.record({
        exitCode: count,
        stdoutBytes: run,
        stderrBytes: run,
        head: fc.base64String(),
      }),
      published: fc.record({ Type: id, Params: fc.record({ Key: anyText }) }),
    }),
  }),
);
const envelope = fc.record({
  v: just(PROTOCOL_VERSION),
  connection: id,
  epoch: id,
  incarnation: id,
});
const up = fc.oneof(
  fc.record({ type: just("offline") }),
  fc.record({
    type: just("opinion"),
    inquiryId: id,
    answer: fc.record({ type: just("held"), reason: anyText }),
  }),
  fc.record({
    type: just("heartbeat"),
    revision: count,
    holding: fc.array(id),
    vitals: fc.record({ load: count, concerns: words }),
  }),
  fc.record({
    type: just("reports"),
    first: run,
    oldest: run,
    reports: fc.array(report, { maxLength: 3 }),
  }),
);

property(
  "a node's message reads back",
  [envelope, up],
  (head, message) =>
    expect(decodeUp(encodeMessage(head, message))).toEqual({ ...head, ...message }),
  2,
);

property(
  "a node's message with one wrong value is refused, or reads the same again",
  [envelope, misfilled(up)],
  (head, message) => {
    const decoded = unlessRefused(() => decodeUp(encodeMessage(head, message)));
    const encoded = JSON.stringify(decoded);
    expect(encoded && JSON.stringify(decodeUp(encoded))).toBe(encoded);
  },
);

property("a report that names its execution is always taken", [misfilled(report)], (sent) => {
  fc.pre(typeof sent.type === "string");
  const about = { jobId: "j", jobVersion: 1, executionId: "e" };
  expect(reportSchema.parse({ ...sent, ...about })).toMatchObject(about);
});

const bidKey = fc.constantFrom("shouldBid", "ShouldBid", "should_bid");
const answerIn = (fields, isWrapped) => JSON.stringify(isWrapped ? { Response: fields } : fields);

property(
  "a probe's answer is found after whatever it logged",
  [anyText, bidKey, fc.boolean(), fc.boolean(), soup("a", " ", "\n", "\x1b")],
  (log, key, shouldBid, isWrapped, reason) =>
    expect(parseAnswer(`${log}\n${answerIn({ [key]: shouldBid, reason }, isWrapped)}\n`)).toEqual({
      shouldBid,
      reason: reason.match(/a+/g)?.join(" "),
    }),
);

property(
  "a probe's decision is true or false, or else the answer is refused",
  [bidKey, fc.oneof(fc.jsonValue(), fc.constantFrom([], [true], { toString: 1 }))],
  (key, value) => {
    fc.pre(
      value !== null &&
        value !== "" &&
        !/^(true|false|"true"|"false")$/i.test(JSON.stringify(value)),
    );
    expect(() => parseAnswer(answerIn({ [key]: value, shouldWait: false }))).toThrow(
      "does not end with JSON",
    );
  },
);

property(
  "no slip turns a probe's no into a yes",
  [mistyped(just('{"shouldBid": false}'))],
  (text) => {
    const answer = unlessRefused(() => parseAnswer(text) ?? {}, Error);
    if (answer && text.includes("shouldBid")) expect(answer.shouldBid).toBe(false);
  },
);

const part = fc.record({
  field: id,
  fileName: fc.option(id, { nil: undefined }),
  // A large file takes another path through the parser.
  bytes: fc
    .tuple(soup("--", "\r\n", "a", "é"), fc.constantFrom(1, 1, 4000))
    .map(([text, times]) => Buffer.from(text.repeat(times))),
});
const FORM_TYPE = "multipart/form-data; boundary=edge";

function formOf(parts) {
  const sections = parts.map(({ field, fileName, bytes }) => {
    const file = fileName ? `; filename="${fileName}"` : "";
    return `--edge\r\nContent-Disposition: form-data; name="${field}"${file}\r\n\r\n${bytes}\r\n`;
  });
  return Buffer.from(`${sections.join("")}--edge--\r\n`);
}

const parts = fc.array(part, { minLength: 1, maxLength: 4 });

property(
  "a form's parts read back",
  [parts],
  async (sent) => {
    const read = await readForm(FORM_TYPE, formOf(sent));
    const asText = (each) => ({ ...each, bytes: Buffer.from(each.bytes).toString("latin1") });
    expect(read.map(asText)).toEqual(sent.map(asText));
  },
  1,
);

property(
  "a damaged form is refused, or gives parts",
  [fc.oneof(damaged(parts.map(formOf)), bytes(40))],
  async (body) =>
    expect((await unlessRefused(() => readForm(FORM_TYPE, body))) ?? []).toBeInstanceOf(Array),
  2,
);

property(
  "following page tokens gives each item once",
  [fc.array(count), run],
  (items, limit) => {
    const query = { limit: `${limit}`, next_token: "" };
    const seen = [];
    do {
      const page = pageOf(
        items,
        pagingParams({
          req: { queries: (name) => (query[name] ? [query[name]] : []) },
          var: { parameters: PAGING },
        }),
      );
      seen.push(...page.items);
      query.next_token = page.token;
    } while (query.next_token);
    expect(seen).toEqual(items);
  },
  1,
);
