import { setMaxListeners } from "node:events";
import { isClockPlausible } from "../../core/base/plausible-time.ts";
import { forwardsMessages, storesEachRun } from "../../core/model/job-spec.ts";
import type { NodeInfo } from "../../core/model/node.ts";
import { descriptorOf } from "../../core/model/task/engines/engines.ts";
import { isCron, type TriggerSpec } from "../../core/model/trigger.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable } from "../../core/platform/promises.ts";
import type {
  FailedQuestion,
  FailedReply,
  StateQuestion,
  StateReply,
} from "../../core/protocol/messages.ts";
import type { QueueDisk } from "../disk/queue-disk.ts";
import type { Engine, EngineRun } from "../engines/engine.ts";
import type { Publishers } from "../publishers/publisher.ts";
import type { TriggerHost, TriggerWrapper } from "../runs/trigger-host.ts";
import type { ResolvedSecrets } from "../secrets/vault.ts";
import type { SiteBroker } from "../site/site-broker.ts";
import type { PathPolicy } from "../sources/path-policy.ts";
import type { Streams } from "../streams/streams.ts";
import { fire } from "./fire.ts";
import type { TriggerContext } from "./firing.ts";
import { LightRunner } from "./light-run.ts";
import { loaders } from "./loaders.ts";
import { watchQueue } from "./message-trigger.ts";
import { TriggerOutput } from "./trigger-output.ts";
import type { TriggerStates } from "./trigger-states.ts";

export interface TriggersOptions extends Platform {
  node: { name: string; info: Pick<NodeInfo, "labels"> };
  keyId: string;
  states: TriggerStates;
  publishers: Publishers;
  siteBroker?: SiteBroker;
  queueDisk?: QueueDisk;
  policy?: PathPolicy;
  clockSkewMs(): number | undefined;
}

/** Runs triggered daemons. A daemon's one long run starts the task each time the trigger fires. */
export class Triggers implements TriggerWrapper {
  readonly #options: TriggersOptions;
  /** The streams are opened when a job first needs a queue, which saves memory on other agents. */
  #opening: Promise<Streams> | undefined;
  #streams: Streams | undefined;

  private constructor(options: TriggersOptions) {
    this.#options = options;
  }

  static async open(options: TriggersOptions): Promise<Triggers> {
    const triggers = new Triggers(options);
    // If this fails, the next job that needs a queue tries again, and reports why it can't run.
    if (options.queueDisk?.exists) await triggers.#openStreams().catch(() => {});
    return triggers;
  }

  wrap(
    engine: Engine,
    withSecrets: ResolvedSecrets,
    trigger: TriggerSpec,
    host: TriggerHost,
  ): Pick<Engine, "run"> {
    return { run: (parentRun) => this.#watch(engine, withSecrets, trigger, host, parentRun) };
  }

  /** Forgets jobs that are not coming back to this node. `nowMs` is the orchestrator's time. */
  stop(jobIds: string[], nowMs: number): void {
    for (const jobId of jobIds) {
      this.#streams?.stop(jobId, nowMs);
      this.#options.states.forget(jobId);
    }
    this.#streams?.expire(nowMs);
  }

  answer(question: FailedQuestion): Promise<FailedReply> | undefined {
    return this.#streams?.answer(question);
  }

  async answerAboutState(question: StateQuestion, secrets: string[]): Promise<StateReply> {
    return (await this.#openStreams()).answerAboutState(question, secrets);
  }

  async close(): Promise<void> {
    await (await this.#opening?.catch(() => undefined))?.close();
  }

  #openStreams(): Promise<Streams> {
    const { queueDisk: disk, siteBroker: broker, states } = this.#options;
    if (!disk) throw new Error("this node has no disk for queues");
    const counterOf = states.counterOf.bind(states);
    this.#opening ??= loaders
      .streams()
      .then(async ({ Streams }) => {
        this.#streams = await Streams.open({ ...this.#options, disk, broker, counterOf });
        return this.#streams;
      })
      .catch((error: unknown) => {
        this.#opening = undefined;
        throw error;
      });
    return this.#opening;
  }

  async #watch(
    engine: Engine,
    { assignment, secrets }: ResolvedSecrets,
    trigger: TriggerSpec,
    host: TriggerHost,
    parentRun: EngineRun,
  ): Promise<never> {
    const { node, states, publishers, policy, clockSkewMs, clock, random, logger } = this.#options;
    const { jobId, jobVersion: version } = assignment.execution;
    const { signal } = parentRun;
    setMaxListeners(0, signal);

    const counter = states.counterOf(jobId);
    const { count } = counter;
    // An earlier version may have had a schedule.
    count((stats) => ({ ...stats, nextRunAtMs: undefined }));

    const isPublished = forwardsMessages(assignment.spec);
    const publisher = isPublished ? assignment.spec.Tasks[0].Publisher : undefined;
    const needsQueue = isPublished || !isCron(trigger) || this.#streams?.has(jobId);
    const streams = needsQueue ? await abortable(this.#openStreams(), signal) : undefined;
    const stream = streams && (await abortable(streams.start(assignment, trigger), signal));
    const facts = { nodeName: node.name, labels: node.info.labels };
    const sending = { clock, random, logger, jobId, trigger, counter, secrets, ...facts };
    const output =
      stream && (await TriggerOutput.open({ ...sending, publisher, publishers, version, stream }));
    const runner = new LightRunner({ engine, parentRun, clock, secrets, isPublished });
    const isStored = storesEachRun(assignment.spec);
    const parts = { runner, host, counter, stream, output, isStored };
    const context: TriggerContext = {
      clock,
      random,
      logger,
      ...counter,
      fire: (firings, stop) => fire(parts, firings, stop),
      signal,
    };

    try {
      if (isCron(trigger)) {
        const [schedule, { slot }] = [`${trigger.Cron} ${trigger.TimeZone}`, states.of(jobId)];
        return await (await loaders.cron()).watchCron(trigger, {
          ...context,
          jitterSeed: `${node.name} ${jobId}`,
          isClockPlausible: () => isClockPlausible(clock.wallMs(), clockSkewMs()),
          lastSlotMs: slot?.schedule === schedule ? slot.atMs : undefined,
          saveLastScheduled: (atMs) => states.saveLastScheduled(jobId, { atMs, schedule }),
        });
      }
      if (!stream) throw new Error("a stream's trigger has no queue");
      const { task } = parentRun;
      const consume = async (signal: AbortSignal): Promise<never> => {
        if (descriptorOf(task.Engine).runsHandlers) {
          const { runHandler } = await loaders.handlers();
          const published = isPublished ? output : undefined;
          await runHandler({ ...parts, stream, output: published, version, task, trigger, signal });
        }
        return await watchQueue(trigger, stream, version, { ...context, signal });
      };
      if (!trigger.File || !policy) return await consume(signal);
      const { whileFollowing } = await loaders.files();
      const following = { source: trigger.File, policy, access: stream.access, clock, signal };
      return await whileFollowing(following, consume);
    } finally {
      await output?.close();
    }
  }
}
