import { once } from "node:events";
import { request as httpsRequest } from "node:https";
import { buffer } from "node:stream/consumers";
import { connect } from "node:tls";
import { MqttClient } from "mqtt";
import { expect, onTestFinished } from "vitest";
import { firingOf, successorOf } from "../../core/model/derived-ids.ts";
import { deferred } from "../../core/platform/promises.ts";
import { Matcher } from "./matching.ts";
import { bytesOf, JOIN_SECRET, recordedBody, WAITS_FOR_AGENT } from "./stage.ts";

const VARYING = "ca certificate brokerUrl url epoch revision wallMs signatures".split(" ");

/**
 * What a message from the orchestrator tells an agent. How many desired sets are sent depends on
 * timing, so each is taken apart, and every part must come in one of them.
 */
function partsOf(message, wantedBefore) {
  if (message.type !== "desired") return [message];
  const {
    assignments,
    bid,
    run,
    approved,
    evicted = [],
    recalled,
    order,
    acked,
    ...rest
  } = message;
  const dropped = wantedBefore.filter((id) => ![...bid, ...run].includes(id));
  const lists = { assignments, bid, run, approved, evicted, recalled, dropped };
  return [
    rest,
    ...(order ? [{ order }] : []),
    ...Object.entries(lists).flatMap(([name, list]) => list.map((item) => ({ [name]: item }))),
  ];
}

/** Follows the desired sets of one side, to tell what each drops. */
function partReader() {
  let wanted = [];
  return (message) => {
    const parts = partsOf(message, wanted);
    if (message.type === "desired") wanted = [...message.bid, ...message.run];
    return parts;
  };
}

/** Plays a released agent's side of a recording to today's orchestrator, over its real ports. */
export class ReleasedAgent {
  #matcher = new Matcher(VARYING);
  #heard = [];
  #readToday = partReader();
  #readRecorded = partReader();
  #replies = new Map();
  #turns = [];
  #turnsTaken = 0;
  #latest = { epoch: "", revision: 0, acked: 0 };
  #options;
  #cert;
  #mqtt;

  /** `options` has `ports`, `ca`, `nodeKey` and `joinSecret`. */
  constructor(options) {
    this.#options = options;
    this.#matcher.ids.set(JOIN_SECRET, options.joinSecret);
    onTestFinished(() => this.#mqtt?.end(true));
  }

  /** Holds a user's request back until the recording has reached it. */
  async inTurn(request, send) {
    const { reached, taken } = this.#turn(this.#turnsTaken++);
    expect(request).toBe(await reached.promise);
    if (WAITS_FOR_AGENT.test(request)) taken.resolve();
    return send().finally(taken.resolve);
  }

  #turn(index) {
    this.#turns[index] ??= { reached: deferred(), taken: deferred() };
    return this.#turns[index];
  }

  async play(entries) {
    let turns = 0;
    for (const entry of entries) {
      if (entry.user) {
        const { reached, taken } = this.#turn(turns++);
        reached.resolve(entry.user);
        await taken.promise;
      } else if (entry.request) await this.#request(entry);
      else if (entry.response) await this.#checkResponse(entry);
      else if (entry.connect) await this.#connect(entry);
      else if (entry.close) await this.#mqtt.endAsync(entry.close === "cut");
      else if (entry.up) await this.#publish(entry);
      else
        for (const part of this.#readRecorded(entry.down))
          await this.#matcher.hears(this.#heard, { topic: entry.topic, ...part });
    }
  }

  #tls(servername, port, showsCertificate) {
    const { ca, nodeKey } = this.#options;
    const identity = showsCertificate && { cert: this.#cert, key: nodeKey };
    return { host: "127.0.0.1", port, servername, ca, ...identity };
  }

  async #request({ exchange, request }) {
    const { servername, showsCertificate, method, path, range, ...body } =
      this.#matcher.translate(request);
    const tls = this.#tls(servername, this.#options.ports.httpsPort, showsCertificate);
    const headers = range ? { Range: range } : {};
    const sent = httpsRequest({ ...tls, method, path, headers, agent: false }).end(bytesOf(body));
    const reply = once(sent, "response").then(async ([response]) => ({
      status: response.statusCode,
      ...recordedBody(await buffer(response), response.headers["content-type"]?.includes("json")),
    }));
    this.#replies.set(exchange, reply);
    // The answer to a check-in may wait for the answer to a roll call.
    if (path !== "/v1/check-in") await reply;
  }

  async #checkResponse({ exchange, response }) {
    const reply = await this.#replies.get(exchange);
    await this.#matcher.hears([reply], response);
    const { certificate } = reply.json ?? {};
    if (!certificate) return;
    this.#cert ??= certificate;
    this.#matcher.ids.set(JSON.stringify(response.json.certificate), JSON.stringify(certificate));
  }

  async #connect({ connect: { servername, ...settings }, will, subscribe }) {
    const socket = connect(this.#tls(servername, this.#options.ports.mqttPort, true));
    this.#latest = { epoch: "", revision: 0, acked: 0 };
    this.#mqtt = new MqttClient(() => socket, {
      ...settings,
      will: { ...will, payload: JSON.stringify(will.payload) },
      reconnectPeriod: 0,
    });
    this.#mqtt.on("error", () => {});
    this.#mqtt.on("message", (topic, payload) => {
      const message = JSON.parse(payload);
      if (message.type === "desired") this.#latest = message;
      for (const part of this.#readToday(message)) this.#heard.push({ topic, ...part });
    });
    await once(this.#mqtt, "connect");
    expect(await this.#mqtt.subscribeAsync(subscribe)).toMatchObject([{ qos: 0 }]);
  }

  async #publish({ topic, qos, retain, up }) {
    for (const report of up.reports ?? []) this.#learnDerivedId(report);
    const message = this.#matcher.translate(up);
    if (up.epoch) message.epoch = this.#latest.epoch;
    if (up.revision) message.revision = this.#latest.revision;
    this.#mqtt.publish(topic, JSON.stringify(message), { qos, retain });
    if (up.reports)
      await expect
        .poll(() => this.#latest.acked)
        .toBeGreaterThanOrEqual(up.first + up.reports.length - 1);
  }

  /** If IDs were derived otherwise today, the recorded one would stay unknown and its reports would be ignored. */
  #learnDerivedId(report) {
    const derive = { restarted: successorOf, fired: (ref) => firingOf(ref, report.slotMs) }[
      report.type
    ];
    if (!derive) return;
    const today = derive(this.#matcher.translate(report));
    this.#matcher.ids.set(derive(report).executionId, today.executionId);
  }
}
