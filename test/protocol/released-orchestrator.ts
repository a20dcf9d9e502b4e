import { createServer as createHttpsServer } from "node:https";
import { buffer } from "node:stream/consumers";
import { createServer } from "node:tls";
import { Aedes } from "aedes";
import { expect, onTestFinished } from "vitest";
import { Matcher } from "./matching.ts";
import { bytesOf, recordedBody } from "./stage.ts";
import { listening, serverTlsOf } from "./wiretap.ts";

/** What depends on the machine, on the moment, or on wording. */
const VARYING = [
  ...["connection", "incarnation", "revision", "holding", "instance", "proof", "stagingMs"],
  ...["hardware", "capacity", "labels", "version", "inputsTag", "platform", "life", "devices"],
  ...["engines", "sources", "publishers", "vitals", "lines", "next", "findings"],
  ...["message", "hint", "reason", "Blob", "Size"],
];

/** Leaves out the fields that only some machines have, and how far a run had come when it was stopped. */
const withoutOptional = (value) =>
  JSON.parse(JSON.stringify(value), (key, each) => {
    if (key === "outcome" && each.failure?.type === "Aborted")
      return { failure: { type: "Aborted" } };
    return ["serial", "bootId", "outside"].includes(key) ? undefined : each;
  });

/** How many reports share a message depends on timing, so each is compared by itself. */
function partsOf({ topic, retain, up }) {
  const { reports, first, oldest, ...rest } = up;
  if (!reports) return [{ topic, retain, ...up }];
  const isNumbered = oldest >= 1 && first >= oldest;
  return reports.map((report) => ({ topic, ...rest, isNumbered, report }));
}

const routeOf = ({ method, path }) => `${method} ${path.split("?")[0]}`;

/** A request's digests and offsets depend on timing, so only the names in its query are compared. */
function summaryOf({ servername, showsCertificate, range, json, ...request }) {
  const query = [...new URL(request.path, "https://a").searchParams.keys()].join();
  return { route: routeOf(request), query, servername, showsCertificate, range, json };
}

/** Plays a released orchestrator's side of a recording to today's agent, over HTTPS and MQTT. */
export class ReleasedOrchestrator {
  #matcher = new Matcher(VARYING);
  #heard = [];
  #envelope = {};
  #reportsHeard = 0;
  #uploaded = new Map();
  #entries;
  #broker;

  constructor(entries) {
    this.#entries = entries;
  }

  /** The recording holds no private key, so `keys` and `cert` take the place of its certificates. */
  async listen(keys, cert) {
    this.#broker = await Aedes.createBroker();
    onTestFinished(() => new Promise((resolve) => this.#broker.close(resolve)));
    this.#broker.on("publish", ({ topic, payload, retain }, client) => {
      if (client) this.#take(client, { topic, retain, up: JSON.parse(payload) });
    });
    const tls = serverTlsOf(keys);
    const mqttPort = await listening(createServer(tls, (socket) => this.#broker.handle(socket)));
    const own = { ca: keys.ca.cert, certificate: cert, brokerUrl: `mqtts://127.0.0.1:${mqttPort}` };
    const https = createHttpsServer(tls, async (request, response) => {
      const { status, json, base64 } = await this.#answer(request);
      for (const name of Object.keys(own)) if (json?.[name]) json[name] = own[name];
      response.writeHead(status).end(bytesOf({ json, base64 }));
    });
    return `https://127.0.0.1:${await listening(https)}`;
  }

  #take(client, entry) {
    const { connection, incarnation, first, reports } = entry.up;
    this.#envelope = { connection, incarnation };
    if (reports) this.#reportsHeard = Math.max(this.#reportsHeard, first + reports.length - 1);
    this.#heard.push({ clientId: client.id, servername: client.conn.servername });
    this.#heard.push(...partsOf(entry));
  }

  async #answer(incoming) {
    const { method, url: path, headers, socket } = incoming;
    const bytes = await buffer(incoming);
    const request = {
      ...{ method, path, range: headers.range, servername: socket.servername },
      showsCertificate: !!socket.getPeerX509Certificate(),
      ...recordedBody(bytes, method === "POST"),
    };
    this.#heard.push(summaryOf(request));

    const [, upload, query] = /^(.*\/runs\/\d+\/\w+)(?:\/commit)?\?(.*)/.exec(path) ?? [];
    if (upload) return this.#answerUpload(upload, new URLSearchParams(query), bytes);
    const { exchange } =
      this.#entries.find((entry) => entry.request && routeOf(entry.request) === routeOf(request)) ??
      {};
    const entry = this.#entries.find((each) => each.response && each.exchange === exchange);
    return structuredClone(entry?.response) ?? { status: 404, json: { Code: "NotFound" } };
  }

  /** An archive's size depends on the time, so these answers are worked out in the recorded shape. */
  #answerUpload(upload, query, bytes) {
    let size = this.#uploaded.get(upload) ?? 0;
    if (query.get("offset") === String(size)) size += bytes.length;
    this.#uploaded.set(upload, size);
    return { status: 200, json: { size, committed: query.get("size") === String(size) } };
  }

  /** It stops where the agent hangs up, since nobody is there to start it again. */
  async play() {
    const hears = (part) => this.#matcher.hears(this.#heard, withoutOptional(part));
    for (const entry of this.#entries) {
      if (entry.up?.type === "offline") return;
      // A quick download is over before the agent has said that it began.
      if (entry.up?.progress?.stage === "fetching") continue;
      // A short run may end before its live log is sent.
      if (entry.request && !/\/log\?/.test(entry.request.path))
        await hears(summaryOf(entry.request));
      if (entry.connect) {
        const { clientId, servername } = entry.connect;
        await hears({ clientId, servername });
      }
      if (entry.up) for (const part of partsOf(entry)) await hears(part);
      if (entry.down) this.#send(entry);
    }
  }

  #send({ topic, down }) {
    expect(this.#envelope.connection).toBeDefined();
    const message = { ...down, ...this.#envelope };
    if (down.type === "desired") message.acked = this.#reportsHeard;
    this.#broker.publish({ topic, payload: JSON.stringify(message) }, () => {});
  }
}
