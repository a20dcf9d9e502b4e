// A load generator that writes and reads MQTT packets in bulk. MQTT.js would cost more than the agent.
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { generate } from "mqtt-packet";

const PUBLISH = 3;
const SUBACK = 9;
const QUIET_MS_MAX = 20_000;
/** Every reading has the same length, so one packet serves as the pattern of all. */
const DIGITS = 9;
const FIRST = 10 ** (DIGITS - 1);
const NUMBER = new RegExp(`\\d{${DIGITS}}`);

/** Publishes numbered readings at QoS 1, and takes the answers, which repeat those numbers. */
export class Sensor {
  sent = 0;
  answered = 0;
  /** Answers that were not the next in order. */
  misplaced = 0;
  #socket;
  #pattern;
  #numberAt;
  #idAt;
  #rest = Buffer.alloc(0);
  #onAnswers = () => {};
  #onSuback;
  #confirmed = 0;

  /** `payloadOf` puts a number into a reading. */
  static async open(path, { topic, answers, payloadOf }) {
    const sensor = new Sensor();
    const payload = payloadOf(FIRST);
    sensor.#pattern = generate({ cmd: "publish", topic, payload, qos: 1, messageId: 1 });
    sensor.#numberAt = sensor.#pattern.lastIndexOf(String(FIRST));
    sensor.#idAt = sensor.#pattern.length - payload.length - 2;
    sensor.#socket = connect(path);
    await once(sensor.#socket, "connect");
    sensor.#socket.on("data", (chunk) => sensor.#receive(chunk));
    const subscriptions = [{ topic: answers, qos: 1 }];
    sensor.#socket.write(generate({ cmd: "connect", clientId: "sensor", keepalive: 0 }));
    sensor.#socket.write(generate({ cmd: "subscribe", messageId: 1, subscriptions }));
    await new Promise((resolve) => {
      sensor.#onSuback = resolve;
    });
    return sensor;
  }

  /** Sends single readings until one is answered, and starts counting from there. */
  async whenAnswered() {
    for (let tries = 0; this.answered === 0; tries++) {
      if (tries === 300) throw new Error("No reading was answered");
      this.#send(1);
      await sleep(200);
    }
    await sleep(500);
    [this.answered, this.misplaced] = [this.sent, 0];
  }

  /** Sends as fast as the answers come, with that many readings unanswered. */
  flood(count, unansweredMax) {
    return this.#keepSending(count, unansweredMax, () => this.answered);
  }

  /** Sends as fast as the broker confirms, whether or not anything is answered. */
  fill(count, unconfirmedMax) {
    return this.#keepSending(count, unconfirmedMax, () => this.#confirmed);
  }

  /** Keeps to the clock, however far the answers fall behind, and returns each reading's delay. */
  async pace(count, perSecond) {
    const [sentAtMs, delays, before, startMs] = [[], [], this.answered, performance.now()];
    const done = this.#until(() => {
      while (delays.length < this.answered - before)
        delays.push(performance.now() - sentAtMs[delays.length]);
      return delays.length >= count;
    });
    while (sentAtMs.length < count) {
      if (performance.now() - startMs < (1000 * sentAtMs.length) / perSecond) await sleep(1);
      else {
        sentAtMs.push(performance.now());
        this.#send(1);
      }
    }
    await done;
    return delays;
  }

  close() {
    this.#socket.destroy();
  }

  #keepSending(count, windowSize, progress) {
    const end = this.sent + count;
    return this.#until(() => {
      this.#send(Math.min(end, progress() + windowSize) - this.sent);
      return progress() >= end;
    });
  }

  #until(isDone) {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error("A reading is lost")), QUIET_MS_MAX);
      this.#onAnswers = () => {
        timer.refresh();
        if (!isDone()) return;
        clearTimeout(timer);
        this.#onAnswers = () => {};
        resolve();
      };
      this.#onAnswers();
    });
  }

  #send(count) {
    if (count <= 0) return;
    const size = this.#pattern.length;
    const packets = Buffer.allocUnsafe(count * size).fill(this.#pattern);
    for (let at = 0; at < packets.length; at += size, this.sent++) {
      packets.writeUInt16BE((this.sent % 65_535) + 1, at + this.#idAt);
      packets.latin1Write(String(FIRST + this.sent), at + this.#numberAt);
    }
    this.#socket.write(packets);
  }

  /** Every packet that the benchmark receives is shorter than 128 bytes, so its length is one byte. */
  #receive(chunk) {
    const data = this.#rest.length > 0 ? Buffer.concat([this.#rest, chunk]) : chunk;
    const acknowledgements = [];
    let at = 0;
    for (let end; at + 2 <= data.length && at + 2 + data[at + 1] <= data.length; at = end) {
      end = at + 2 + data[at + 1];
      const type = data[at] >> 4;
      if (type === SUBACK) this.#onSuback();
      if (type === 4) this.#confirmed++;
      if (type !== PUBLISH) continue;
      const idAt = at + 4 + data.readUInt16BE(at + 2);
      acknowledgements.push(0x40, 2, data[idAt], data[idAt + 1]);
      const [number] = NUMBER.exec(data.latin1Slice(idAt + 2, end));
      if (Number(number) !== FIRST + this.answered++) this.misplaced++;
    }
    this.#rest = data.subarray(at);
    if (acknowledgements.length > 0) this.#socket.write(Buffer.from(acknowledgements));
    this.#onAnswers();
  }
}
