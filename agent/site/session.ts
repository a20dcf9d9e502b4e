import type { Socket } from "node:net";
import type { MqttClient } from "mqtt";
import type { Closable } from "../../core/platform/cleanup.ts";
import { abortable } from "../../core/platform/promises.ts";
import { type Delivery, PublishFilter } from "./publish-filter.ts";
import { dialSite, RETRY_MS, type Site, whenOutOfReach } from "./site-client.ts";

/** A shared subscription's session expires, or a dead device would be sent messages for ever. */
const EXPIRY_SECONDS = { own: 0xffff_ffff, shared: 3600 };
/** The broker may use every packet ID before it waits for an acknowledgement. */
const RECEIVE_MAXIMUM = 65_535;
const SKIP_RETAINED = 2;
const CLOSE_MS_MAX = 1000;

export interface SessionOptions {
  clientKey: string;
  isShared: boolean;
  payloadBytesMax: number;
  /** Returns false to leave a QoS 1 message, and all that follow it, with the broker. */
  onDelivery(delivery: Delivery): boolean;
  /** Called before each connection. Messages of an earlier connection can no longer be acknowledged. */
  onDial(): void;
  onConnect(isSessionPresent: boolean): void;
  onState(problem: string | undefined): void;
}

export interface Subscription {
  /** Absent to leave the session with no filter. */
  filter?: string;
  qos?: 0 | 1;
  /** Filters that the session may still have from earlier versions of the job. */
  obsolete: string[];
}

interface Connection {
  client: MqttClient;
  watch: Closable;
  socket?: Socket;
  /** A message has been left unacknowledged, so no later one may be acknowledged. */
  hasRefused: boolean;
}

/** A persistent session on the site's broker, which keeps QoS 1 messages until they are acknowledged. */
export class Session {
  readonly #site: Site;
  readonly #options: SessionOptions;
  #connection: Connection;
  #wanted: { subscription: Subscription; onSubscribed(): void } | undefined;
  #retry: ReturnType<typeof setTimeout> | undefined;

  constructor(site: Site, options: SessionOptions) {
    this.#site = site;
    this.#options = options;
    options.onState("the site's broker has not answered yet");
    this.#connection = this.#connect();
  }

  /** Whether the broker is connected, and has no refused messages to send again. */
  get isReceiving(): boolean {
    return this.#connection.client.connected && !this.#connection.hasRefused;
  }

  /** `onSubscribed` is called at each connection, once the session has that filter and no other. */
  subscribe(subscription: Subscription, onSubscribed: () => void): void {
    this.#wanted = { subscription, onSubscribed };
    if (this.#connection.client.connected) this.#sendSubscription();
  }

  pause(): void {
    this.#connection.socket?.pause();
  }

  resume(): void {
    this.#connection.socket?.resume();
  }

  /**
   * Has the broker send the refused messages again, which it does only on a new connection. The old
   * one stays until then, since a broker keeps fewer messages for a client that is away.
   */
  redeliver(): void {
    const old = this.#connection;
    if (!old.hasRefused || !old.client.connected) return;
    const onPacket = ({ cmd }: { cmd: string }): void => {
      if (cmd !== "pingresp") return;
      old.client.off("packetreceive", onPacket);
      if (old.hasRefused && old === this.#connection && !old.client.disconnecting) this.#takeOver();
    };
    // The answer shows that the broker has read the last acknowledgements.
    old.client.on("packetreceive", onPacket).sendPing();
  }

  /** Sends the last acknowledgements, and disconnects. */
  async close(): Promise<void> {
    const { client, watch, socket } = this.#connection;
    clearTimeout(this.#retry);
    void watch.close();
    this.resume();
    // On a dead link, a clean disconnect would never finish.
    const ended = client.endAsync(!client.connected);
    await abortable(ended, AbortSignal.timeout(CLOSE_MS_MAX)).catch(() => {});
    socket?.destroy();
  }

  #takeOver(): void {
    const old = this.#connection;
    old.client.options.reconnectPeriod = 0;
    void old.watch.close();
    this.#connection = this.#connect();
    const endOld = (): void => void old.client.end(true);
    this.#connection.client.once("connect", endOld).once("close", endOld).once("end", endOld);
  }

  #connect(): Connection {
    const { clientKey, isShared, payloadBytesMax, onDial, onConnect, onState } = this.#options;
    const state: Pick<Connection, "socket" | "hasRefused"> = { hasRefused: false };
    const offer = (delivery: Delivery): void => {
      if (!delivery.acknowledge) this.#options.onDelivery(delivery);
      else state.hasRefused ||= !this.#options.onDelivery(delivery);
    };
    const client = dialSite(this.#site, {
      clientKey,
      clean: false,
      properties: {
        sessionExpiryInterval: EXPIRY_SECONDS[isShared ? "shared" : "own"],
        receiveMaximum: RECEIVE_MAXIMUM,
      },
      wrap(socket, isVersion5) {
        onDial();
        Object.assign(state, { socket, hasRefused: false });
        return new PublishFilter(socket, { isVersion5, payloadBytesMax, onDelivery: offer });
      },
    });
    const watch = whenOutOfReach(client, (problem) => {
      clearTimeout(this.#retry);
      onState(problem);
    });
    client.on("connect", ({ sessionPresent }) => {
      onConnect(sessionPresent);
      this.#sendSubscription();
    });
    return Object.assign(state, { client, watch });
  }

  #sendSubscription(): void {
    clearTimeout(this.#retry);
    const { client } = this.#connection;
    const wanted = this.#wanted;
    if (!wanted) return;
    const { filter, qos = 1, obsolete } = wanted.subscription;
    const onDone = (error?: Error): void => {
      if (!error && wanted === this.#wanted) wanted.onSubscribed();
    };
    if (filter === undefined) return void client.unsubscribe(obsolete, onDone);
    client.subscribe(filter, { qos, rh: SKIP_RETAINED }, (error, _granted, answer) => {
      // Without an answer the connection has ended, which is reported separately.
      if (!answer || client.disconnecting || wanted !== this.#wanted) return;
      this.#options.onState(error ? `the site's broker refuses ${filter}` : undefined);
      // The broker keeps the connection open, and won't say when its rules change.
      if (error) this.#retry = setTimeout(() => this.#sendSubscription(), RETRY_MS);
      // The old filters are removed last, so that no message is missed in between.
      else if (obsolete.length > 0) client.unsubscribe(obsolete, onDone);
      else onDone();
    });
  }
}
