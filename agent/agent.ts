import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../core/model/errors.ts";
import type { NodeInfo, Vitals } from "../core/model/node.ts";
import { Alarm, withDeadline } from "../core/platform/clock.ts";
import type { Platform } from "../core/platform/platform.ts";
import { abortable, deferred } from "../core/platform/promises.ts";
import type { Store } from "../core/platform/store.ts";
import { HEARTBEAT_INTERVAL_MS } from "../core/protocol/messages.ts";
import type { Dial } from "../core/protocol/transport.ts";
import { Bidder } from "./bidding/bidder.ts";
import { Ledger } from "./bidding/ledger.ts";
import type { Callbacks } from "./bidding/probes/callback-server.ts";
import type { BidStrategy } from "./bidding/strategies.ts";
import { Supervisor } from "./executions/supervisor.ts";
import { Journal } from "./journal.ts";
import { Link } from "./link/link.ts";
import { Outbox } from "./link/outbox.ts";
import type { KeptResults } from "./publishers/kept-results.ts";
import { Courier } from "./runs/courier.ts";
import { TaskRunner, type TaskRunnerOptions } from "./runs/task-runner.ts";

const ANSWER_MS_MAX = 10_000;

export interface AgentOptions extends Omit<TaskRunnerOptions, "node"> {
  name: string;
  keyId: string;
  info: NodeInfo;
  store: Store;
  dial: Dial;
  /** Asked with each heartbeat, for what has changed since `info`. */
  readInfo(): Promise<NodeInfo>;
  readVitals(): Promise<Vitals>;
  policies: readonly BidStrategy[];
  callbacks?: Callbacks;
  kept: KeptResults;
}

export interface Agent {
  /** Resolves when the orchestrator has first answered. */
  connected: Promise<void>;
  isLinked(): boolean;
  answers(): Promise<boolean>;
  close(): Promise<void>;
}

/** The agent's logic. Its clock, transport, store and engines are passed in. */
export async function startAgent(options: AgentOptions): Promise<Agent> {
  const { keyId, store, dial, kept, callbacks, clock, random, logger } = options;
  const platform: Platform = { clock, random, logger };
  const node = { name: options.name, info: options.info };
  const journal = await Journal.open(store, platform);
  const outbox = await Outbox.open(journal, clock);
  const bidder = new Bidder({ ...options, node });
  const supervisor = new Supervisor({
    ...platform,
    journal,
    outbox,
    ledger: new Ledger(node),
    runner: new TaskRunner({ ...options, node }),
    courier: new Courier({ ...options, node }),
    bidder,
    callbacks,
  });
  await supervisor.resume();

  const connected = deferred();
  const closing = new AbortController();
  const nextHeartbeat = new Alarm(clock);
  let revision = 0;
  let nextDesired = deferred();

  async function heartbeat(): Promise<void> {
    nextHeartbeat.set(HEARTBEAT_INTERVAL_MS, heartbeat);
    const [vitals, info] = await Promise.all([options.readVitals(), options.readInfo()]);
    if (!nextHeartbeat.isSet) return;
    if (isDeepStrictEqual(info, node.info)) {
      link.send({ type: "heartbeat", revision, holding: supervisor.holding, vitals });
      return;
    }
    // A new connection's hello is repeated until it is answered, so the change can't get lost.
    node.info = info;
    link.redial("what this node offers has changed");
  }

  const link: Link = new Link({
    ...platform,
    dial,
    keyId,
    journal,
    outbox,
    hello: () => ({ type: "hello", info: node.info, holding: supervisor.holding }),
    onDesired(desired) {
      nextDesired.resolve();
      nextDesired = deferred();
      outbox.acknowledge(desired.acked);
      kept.send(desired.recalled, options.blobs);
      if (supervisor.follow(desired)) revision = desired.revision;
      // The heartbeat shows an older revision, and what is held, so the rest is sent again.
      else void heartbeat();
    },
    onInquiry({ inquiryId, assignment }) {
      bidder.opinionOn(assignment, closing.signal).then(
        (answer) => link.send({ type: "opinion", inquiryId, answer }),
        (error: unknown) => logger.warn({ error: messageOf(error) }, "Could not answer a dry run"),
      );
    },
    onSession(isOpen) {
      outbox.sendWith(isOpen ? (message) => link.send(message) : undefined);
      if (isOpen) {
        void heartbeat();
        connected.resolve();
      } else {
        nextHeartbeat.clear();
        revision = 0;
      }
    },
  });
  link.dial();

  return {
    connected: connected.promise,
    isLinked: () => nextHeartbeat.isSet,
    answers() {
      const answered = nextDesired.promise;
      // A heartbeat that shows an old revision is always answered.
      revision = 0;
      if (nextHeartbeat.isSet) void heartbeat();
      return withDeadline(clock, { afterMs: ANSWER_MS_MAX }, (signal) =>
        abortable(answered, signal),
      ).then(
        () => true,
        () => false,
      );
    },
    async close() {
      closing.abort();
      await link.close();
      journal.giveUp();
      await supervisor.close();
      await kept.close();
      await journal.close();
    },
  };
}
