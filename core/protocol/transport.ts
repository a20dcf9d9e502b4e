export interface Delivery {
  topic: string;
  payload: string;
  /** Whether the broker replayed the message on subscription, so that its sender may be long gone. */
  retained: boolean;
}

export interface DialOptions {
  subscription: string;
  will?: { topic: string; payload: string };
  /** Called once the subscription is in place. */
  onOpen(): void;
  onMessage(delivery: Delivery): void;
  /** Called once, even if the connection never opened, unless `close` was called first. */
  onClose(reason: string): void;
}

export interface Connection {
  /** The message may be dropped, repeated or delayed. */
  publish(topic: string, payload: string, options?: { retain: boolean }): void;
  close(): Promise<void>;
}

/** Makes one connection to a broker. Dialling again is up to the caller. */
export type Dial = (options: DialOptions) => Connection;
