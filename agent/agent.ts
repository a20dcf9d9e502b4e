import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../core/base/errors.ts";
import { type NodeInfo, type Vitals, withLabels } from "../core/model/node.ts";
import type { Resources } from "../core/model/resources.ts";
import type { Labels } from "../core/model/selectors.ts";
import type { TunnelRequest } from "../core/model/tunnel.ts";
import type { Order, OrderProgress } from "../core/model/upgrade.ts";
import { Alarm, succeedsWithin } from "../core/platform/clock.ts";
import type { Platform } from "../core/platform/platform.ts";
import { deferred } from "../core/platform/promises.ts";
import type { Store } from "../core/platform/store.ts";
import {
  type DisconnectReason,
  HEARTBEAT_INTERVAL_MS,
  type Question,
  type Reply,
} from "../core/protocol/messages.ts";
import type { Dial } from "../core/protocol/transport.ts";
import { Bidder } from "./bidding/bidder.ts";
import { Ledger } from "./bidding/ledger.ts";
import type { Callbacks } from "./bidding/probes/callback-server.ts";
import type { BidStrategy } from "./bidding/strategies.ts";
import type { Debugging } from "./debugging/check-up.ts";
import type { QueueDisk } from "./disk/queue-disk.ts";
import { Supervisor } from "./executions/supervisor.ts";
import { afterReported } from "./link/await-reported.ts";
import { Link } from "./link/link.ts";
import { Outbox } from "./link/outbox.ts";
import type { KeptResults } from "./publishers/kept-results.ts";
import { ResultPublisher } from "./runs/result-publisher.ts";
import { TaskRunner, type TaskRunnerOptions } from "./runs/task-runner.ts";
import { Vault, type VaultSettings } from "./secrets/vault.ts";
import type { SiteBroker } from "./site/site-broker.ts";
import { Spools } from "./spool/spools.ts";
import { Journal } from "./store/journal.ts";
import { keys } from "./store/layout.ts";
import { TriggerStates } from "./triggers/trigger-states.ts";
import { Triggers } from "./triggers/triggers.ts";
import type { Upgrader } from "./upgrades/upgrader.ts";

const ANSWER_MS_MAX = 10_000;

export interface AgentOptions extends Omit<TaskRunnerOptions, "node">, VaultSettings {
  siteBroker?: SiteBroker;
  queueDisk?: QueueDisk;
  name: string;
  keyId: string;
  info: NodeInfo;
  store: Store;
  dial: Dial;
  /** Distinguishes this agent process from any other that has the same key. */
  instance?: string;
  bootId?: string;
  upgrader?: Pick<Upgrader, "follow" | "progressOf" | "onChange">;
  debugging?: Debugging;
  openTunnel?(tunnelId: string, request: TunnelRequest): Promise<void>;
  disconnectReason?(): DisconnectReason;
  checkIn?(): Promise<boolean>;
  onHttpsUrls?(urls: string[]): void;
  onExecutionGone?(): void;
  /** Called at each heartbeat, to find what has changed since `info`. */
  readInfo(): Promise<NodeInfo>;
  readVitals(reserved: Resources): Promise<Vitals>;
  policies: readonly BidStrategy[];
  callbacks?: Callbacks;
  kept: KeptResults;
}

export interface Agent {
  /** Resolves when the orchestrator has first answered. */
  connected: Promise<void>;
  /** Resolves when an attempt to connect first fails or is refused. */
  connectFailed: Promise<void>;
  isLinked(): boolean;
  isBusy(): boolean;
  /** The node's labels, with those that an administrator gave it. */
  labels(): Labels;
  answers(): Promise<boolean>;
  clockSkewMs(): number | undefined;
  /** Masks the secrets of every job on this node. */
  redact(text: string): string;
  /** Stops every execution and trigger. */
  stopAll(): void;
  close(): Promise<void>;
}

/** The agent's logic. Its clock, transport, store and engines are passed in. */
export async function startAgent(options: AgentOptions): Promise<Agent> {
  const { keyId, store, dial, kept, callbacks, upgrader, debugging, clock, random, logger } =
    options;
  const { instance = keyId, bootId, vaultKey, hostVariables, siteBroker, meter } = options;
  const platform: Platform = { clock, random, logger };

  const journal = await Journal.open(store, platform);
  let ownInfo = options.info;
  let adminLabels = await store.get<Labels>(keys.adminLabels);
  const node = { name: options.name, info: withLabels(ownInfo, adminLabels) };
  const outbox = await Outbox.open(journal, clock);
  const blobs = afterReported(options.blobs, outbox);
  const nextHeartbeat = new Alarm(clock);
  const isLinked = (): boolean => nextHeartbeat.isSet;
  /** The orchestrator's time minus the monotonic clock. Jumps of the wall clock don't affect it. */
  let fleetTimeOffsetMs: number | undefined;
  const clockSkewMs = (): number | undefined =>
    fleetTimeOffsetMs === undefined
      ? undefined
      : clock.wallMs() - clock.monotonicMs() - fleetTimeOffsetMs;
  const vault = await Vault.open({ vaultKey, hostVariables, journal, blobs, clock });
  const states = await TriggerStates.open(journal, clock);
  const triggers = await Triggers.open({
    ...platform,
    node,
    keyId,
    queueDisk: options.queueDisk,
    policy: options.policy,
    states,
    publishers: options.publishers,
    siteBroker,
    clockSkewMs,
  });
  const runOptions = { ...options, node, blobs, vault, triggers, spools: new Spools(clock) };
  const bidder = new Bidder(runOptions);
  const ledger = new Ledger(node);
  /** Only the orchestrator knows whether a job without an execution here is coming back. */
  let stoppedJobs: string[] = [];
  const forgetStoppedJobs = (): void => {
    const isOver = (jobId: string): boolean =>
      !supervisor.releases.some((release) => release.jobId === jobId);
    const over = stoppedJobs.filter(isOver);
    stoppedJobs = stoppedJobs.filter((jobId) => !over.includes(jobId));
    triggers.stop(over, clock.wallMs() - (clockSkewMs() ?? 0));
  };
  const forgetUnneeded = (): void => {
    vault.keepOnly(() => supervisor.releases);
    if (stoppedJobs.length > 0) forgetStoppedJobs();
  };
  const supervisor: Supervisor = new Supervisor({
    ...platform,
    journal,
    outbox,
    ledger,
    runner: new TaskRunner(runOptions),
    resultPublisher: new ResultPublisher(runOptions),
    bidder,
    callbacks,
    clockSkewMs,
    retained: options.retained,
    onGone() {
      forgetUnneeded();
      options.onExecutionGone?.();
    },
  });
  await supervisor.resume();
  forgetUnneeded();

  const [connected, connectFailed] = [deferred(), deferred()];
  const closing = new AbortController();
  let revision = 0;
  let nextDesired = deferred();
  let order: Order | undefined;
  const reportChange = (): void => void (isLinked() && heartbeat());
  // On a metered link, the counts wait for the next heartbeat.
  if (!meter?.hasBudget) states.onChange = reportChange;
  if (upgrader) upgrader.onChange = reportChange;

  async function heartbeat(): Promise<void> {
    nextHeartbeat.set(HEARTBEAT_INTERVAL_MS, heartbeat);
    // The queues of stopped jobs expire on a quiet node too.
    forgetStoppedJobs();
    const [vitals, info] = await Promise.all([
      options.readVitals(ledger.reserved),
      options.readInfo(),
    ]);
    if (!nextHeartbeat.isSet) return;
    if (isDeepStrictEqual(info, ownInfo)) {
      link.send({
        type: "heartbeat",
        revision,
        holding: supervisor.holding,
        vitals: {
          ...vitals,
          wallMs: clock.wallMs(),
          tallies: states.tallies,
          traffic: meter?.reading,
        },
        progress: order && (upgrader ? upgrader.progressOf(order) : refusalOf(order)),
      });
      return;
    }
    // A new connection's hello is repeated until it is answered, so the change can't get lost.
    ownInfo = info;
    node.info = withLabels(ownInfo, adminLabels);
    link.redial("what this node offers has changed");
  }

  /** The labels are stored, because a job that restarts offline is checked against them again. */
  function applyLabels(labels: Labels | undefined): void {
    if (isDeepStrictEqual(labels, adminLabels)) return;
    adminLabels = labels;
    node.info = withLabels(ownInfo, labels);
    journal.write([{ key: keys.adminLabels, value: labels }]).catch(() => {});
  }

  function applyOrder(latest: Order | undefined): void {
    const isNew = latest !== undefined && latest.id !== order?.id;
    order = latest;
    upgrader?.follow(order);
    if (isNew) reportChange();
  }

  /** Returns undefined for a question that this version of the agent does not know. */
  async function replyTo(question: Question): Promise<Reply | undefined> {
    const { inquiryId } = question;
    if (question.type === "roll-call") return { type: "present", inquiryId, instance };
    if (question.type === "inquiry") {
      const answer = await bidder.dryRunBid(question.assignment, closing.signal);
      return { type: "opinion", inquiryId, answer };
    }
    if (question.type === "failed-query") return triggers.answer(question);
    if (question.type === "state-query")
      return triggers.answerAboutState(question, vault.secretsOf(question.jobId));
    if (question.type === "tunnel") await options.openTunnel?.(question.tunnelId, question.request);
    if (question.type === "check-up" && debugging)
      return { type: "findings", inquiryId, findings: await debugging.checkUp() };
    if (question.type !== "log-query" || !debugging?.log) return undefined;
    const { lines, next } = debugging.log.read(question.linesMax, question.after);
    return { type: "log", inquiryId, lines: lines.map((line) => vault.redact(line)), next };
  }

  const link: Link = new Link({
    ...platform,
    dial,
    keyId,
    name: node.name,
    checkIn: options.checkIn,
    journal,
    outbox,
    hello: () => ({
      type: "hello",
      info: ownInfo,
      holding: supervisor.holding,
      runs: supervisor.runs,
      life: { instance, bootId },
    }),
    onDesired(desired) {
      nextDesired.resolve();
      nextDesired = deferred();
      fleetTimeOffsetMs = desired.wallMs - clock.monotonicMs();
      outbox.acknowledge(desired.acked);
      applyLabels(desired.labels);
      applyOrder(desired.order);
      if (desired.httpsUrls) options.onHttpsUrls?.(desired.httpsUrls);
      kept.send(desired.recalled, options.blobs);
      if (supervisor.follow(desired)) revision = desired.revision;
      // The heartbeat reports an old revision and what the node holds, so the rest is sent again.
      else void heartbeat();
      stoppedJobs = desired.stoppedJobs ?? [];
      forgetStoppedJobs();
    },
    onQuestion(question) {
      replyTo(question).then(
        (reply) => reply && link.send(reply),
        (error: unknown) => logger.warn({ error: messageOf(error) }, "Could not answer a question"),
      );
    },
    onFailure: connectFailed.resolve,
    onBytes: meter?.add,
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
  link.open();

  return {
    connected: connected.promise,
    connectFailed: connectFailed.promise,
    isLinked,
    isBusy: () => supervisor.isBusy,
    labels: () => node.info.labels,
    clockSkewMs,
    redact: (text) => vault.redact(text),
    stopAll() {
      supervisor.withdrawAll();
      stoppedJobs = states.jobIds;
      forgetStoppedJobs();
    },
    answers() {
      const answered = nextDesired.promise;
      // A heartbeat that shows an old revision is always answered.
      revision = 0;
      if (nextHeartbeat.isSet) void heartbeat();
      return succeedsWithin(clock, ANSWER_MS_MAX, answered);
    },
    async close() {
      closing.abort();
      await link.close(options.disconnectReason?.() ?? "stopped");
      journal.giveUp();
      await supervisor.close();
      await triggers.close();
      await states.close();
      await kept.close();
      await journal.close();
    },
  };
}

function refusalOf({ id }: Order): OrderProgress {
  return { id, stage: "refused", reason: "is part of another program, such as `dunlin up`" };
}
