export interface Delivery {
  topic: string;
  payload: string;
  /** Replayed by the broker on subscribing, so the sender may be long gone. */
  retained: boolean;
}

export interface DialOptions {
  subscription: string;
  will?: { topic: string; payload: string };
  /** The subscription is in place. */
  onOpen(): void;
  onMessage(delivery: Delivery): void;
  /** Called once, whether or not it ever opened, unless `close` came first. */
  onClose(reason: string): void;
}

export interface Connection {
  /** The message may be dropped, repeated or delayed. */
  publish(topic: string, payload: string, options?: { retain: boolean }): void;
  close(): Promise<void>;
}

/** Makes one connection to a broker. Dialling again is up to the caller. */
export type Dial = (options: DialOptions) => Connection;
