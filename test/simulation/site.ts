import { SiteBroker } from "../../agent/site/site-broker.ts";
import { RunError } from "../../core/base/failure.ts";
import { sleep } from "../../core/platform/clock.ts";

const RETRY_MS = 1000;
const HOP_MS = 1;

/** A site's MQTT broker with persistence, on the virtual clock. What is in flight is lost with a connection. */
export class SimulatedSite {
  isUp = true;
  /** How many messages it sends a client before it waits for an acknowledgement. */
  window = 20;
  /** By the key of their client ID. */
  sessions = new Map();
  /** The payloads that jobs have published, in order of arrival. */
  received = [];
  /** Sees each payload as its acknowledgement arrives. */
  onAcknowledged = () => {};
  /** Appends a number to the topic of each delivery, which tells a repeat from the original. */
  numbersDeliveries = false;
  #deliveries = 0;
  #epoch = 0;

  get isIdle() {
    return [...this.sessions.values()].every(
      ({ queue, inFlight }) => queue.length + inFlight.size === 0,
    );
  }

  publish(topic, payload) {
    for (const session of this.sessions.values()) {
      if (!session.isSubscribed) continue;
      session.queue.push({ topic, payload });
      session.pump();
    }
  }

  stop() {
    this.isUp = false;
    this.#epoch++;
  }

  /** What an agent sees of it during one life. */
  brokerFor(life) {
    return Object.assign(new SiteBroker("mqtt://simulated", ["#:rw"]), {
      openSession: (options) => this.#openSession(life, options),
      openOutlet: (onState) => this.#openOutlet(life, onState),
      removeSession: async (clientKey, signal) => {
        do await sleep(life.clock, this.isUp ? HOP_MS : RETRY_MS, signal);
        while (!this.isUp);
        this.sessions.delete(clientKey);
      },
    });
  }

  #openSession({ clock }, { clientKey, onDelivery, onDial, onConnect, onState }) {
    let [connection, wanted, isClosed] = [];
    const isLive = (each) => each === connection && each?.epoch === this.#epoch && this.isUp;
    const subscribe = () => {
      this.sessions.get(clientKey).isSubscribed = wanted.filter !== undefined;
      wanted.onSubscribed();
    };
    const connect = () => {
      const isPresent = this.sessions.has(clientKey);
      const session = this.sessions.get(clientKey) ?? { queue: [], inFlight: new Set() };
      this.sessions.set(clientKey, session);
      session.queue.unshift(...session.inFlight);
      session.inFlight = new Set();
      const own = { epoch: this.#epoch, hasRefused: false };
      connection = own;
      const deliver = (message) => {
        const topic = message.topic + (this.numbersDeliveries ? `/${this.#deliveries++}` : "");
        const acknowledge = () =>
          clock.after(HOP_MS, () => {
            if (!isLive(own)) return;
            const [oldest] = session.inFlight;
            if (oldest !== message) throw new Error("an acknowledgement is out of order");
            session.inFlight.delete(message);
            this.onAcknowledged(message.payload, topic);
            session.pump();
          });
        const payload = Buffer.from(message.payload);
        own.hasRefused ||= !onDelivery({ topic, payload, bytes: payload.length, acknowledge });
      };
      session.pump = () => {
        while (isLive(own) && session.inFlight.size < this.window && session.queue.length > 0) {
          const message = session.queue.shift();
          session.inFlight.add(message);
          clock.after(HOP_MS, () => isLive(own) && deliver(message));
        }
      };
      onDial();
      onConnect(isPresent);
      onState(undefined);
      subscribe();
      session.pump();
    };
    const keepConnected = () => {
      if (isClosed) return;
      if (!this.isUp) onState("the site's broker is out of reach");
      else if (!isLive(connection)) connect();
      clock.after(RETRY_MS, keepConnected);
    };
    clock.after(HOP_MS, keepConnected);
    return {
      get isReceiving() {
        return isLive(connection) && !connection.hasRefused;
      },
      subscribe({ filter }, onSubscribed) {
        wanted = { filter, onSubscribed };
        if (isLive(connection)) subscribe();
      },
      pause() {},
      resume() {},
      redeliver: () =>
        clock.after(2 * HOP_MS, () => isLive(connection) && connection.hasRefused && connect()),
      async close() {
        isClosed = true;
        await sleep(clock, 2 * HOP_MS);
        connection = undefined;
      },
    };
  }

  #openOutlet({ clock }) {
    const site = this;
    const closing = new AbortController();
    let [last, held] = [Promise.resolve(), 0];
    const send = async (payload) => {
      for (let isConfirmed = false; !isConfirmed; ) {
        while (!this.isUp) await sleep(clock, RETRY_MS, closing.signal);
        const epoch = this.#epoch;
        this.received.push(String(payload));
        await sleep(clock, HOP_MS, closing.signal);
        isConfirmed = epoch === this.#epoch;
      }
    };
    return {
      get isConnected() {
        return site.isUp;
      },
      get hasSpace() {
        return held < 64;
      },
      add(_topic, payload, _how, onSettled) {
        held++;
        last = last.then(() => send(payload));
        const onConfirmed = () => {
          held--;
          if (!closing.signal.aborted) onSettled();
        };
        last.then(onConfirmed, () => {});
      },
      close: () => closing.abort(new RunError("UploadFailed", "Closed", "None.")),
    };
  }
}
