import { setMaxListeners } from "node:events";
import { type Failure, RunError } from "../../core/model/failure.ts";
import { storesEachRun } from "../../core/model/job-spec.ts";
import { isClockPlausible } from "../../core/model/plausible-time.ts";
import {
  isCron,
  type MqttPublisherParams,
  type TriggerSpec,
  withDrops,
  withFailure,
} from "../../core/model/trigger.ts";
import { shortened } from "../../core/model/wording.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { whenAborted } from "../../core/platform/promises.ts";
import type { Engine, EngineRun } from "../engines/engine.ts";
import type { TriggerArming, TriggerHost } from "../runs/arming.ts";
import type { Revealed } from "../secrets/vault.ts";
import type { SiteBroker } from "../site/site-broker.ts";
import type { Arming, Firing } from "./firing.ts";
import { runLightly } from "./light-run.ts";
import { forManyRuns } from "./many-runs.ts";
import { watchTopic } from "./mqtt-trigger.ts";
import { TriggerOutput } from "./trigger-output.ts";
import type { TriggerStates } from "./trigger-states.ts";

/** A tally cuts a failure short, and the topic must leave room for the cause. */
const TOPIC_SHOWN_MAX = 80;

export interface TriggersOptions extends Platform {
  node: { name: string };
  states: TriggerStates;
  siteBroker?: SiteBroker;
  clockSkewMs(): number | undefined;
}

/** Makes a daemon's one long run out of waiting for its trigger, and running its task each time. */
export class Triggers implements TriggerArming {
  readonly #options: TriggersOptions;

  constructor(options: TriggersOptions) {
    this.#options = options;
  }

  arm(
    engine: Engine,
    revealed: Revealed,
    trigger: TriggerSpec,
    host: TriggerHost,
  ): Pick<Engine, "run"> {
    return { run: (armed) => this.#watch(engine, revealed, trigger, host, armed) };
  }

  async #watch(
    engine: Engine,
    { assignment, secrets }: Revealed,
    trigger: TriggerSpec,
    host: TriggerHost,
    armed: EngineRun,
  ): Promise<never> {
    const { node, states, siteBroker, clockSkewMs, ...platform } = this.#options;
    const { clock } = platform;
    const { jobId } = assignment.execution;
    const disarm = new AbortController();
    const { signal } = disarm;
    setMaxListeners(0, signal);
    whenAborted(armed.signal, () => disarm.abort(armed.signal.reason));

    // The trigger and its output may each be waiting, and neither may clear the other's reason.
    const waits: { trigger?: string; output?: string } = {};
    const count: Arming["count"] = (change) =>
      states.count(jobId, (before) => {
        const tally = change({ ...before, waitsBecause: waits.trigger });
        waits.trigger = tally.waitsBecause;
        return { ...tally, waitsBecause: waits.trigger ?? waits.output };
      });
    // An earlier version may have had a schedule.
    count((tally) => ({ ...tally, nextRunAtMs: undefined }));
    const countFailure = (atMs: number, { topic }: Firing, { message }: Failure): void =>
      count((tally) =>
        withFailure(
          tally,
          atMs,
          topic ? `${shortened(topic, TOPIC_SHOWN_MAX)}: ${message}` : message,
        ),
      );

    const { Publisher } = armed.task;
    const output =
      Publisher.Type === "mqtt" && siteBroker
        ? new TriggerOutput(siteBroker, {
            params: Publisher.Params as MqttPublisherParams,
            trigger,
            nodeName: node.name,
            clock,
            onState(problem) {
              waits.output = problem;
              count((tally) => tally);
            },
            onLoss: (firing, failure) => countFailure(clock.wallMs(), firing, failure),
          })
        : undefined;
    const light = { engine, armed: forManyRuns(armed), clock, secrets, publish: output?.publish };
    const isStored = storesEachRun(assignment.spec);

    const fire: Arming["fire"] = async (firing, stop) => {
      const running = isStored
        ? host.fireStored(firing.slotMs ?? 0, stop)
        : runLightly(light, firing, stop);
      const atMs = clock.wallMs();
      count((tally) =>
        running ? { ...tally, runs: tally.runs + 1, lastRunAtMs: atMs } : withDrops(tally, atMs, 1),
      );
      const onEnd = running && host.onRunStarted?.();
      const failure = await running;
      if (stop.aborted) return;
      if (failure) countFailure(atMs, firing, failure);
      onEnd?.(failure);
      if (failure && host.isOnTrial?.()) disarm.abort(RunError.from(failure));
    };
    const arming: Arming = { ...platform, fire, count, signal };

    try {
      if (isCron(trigger)) {
        const [schedule, { slot }] = [`${trigger.Cron} ${trigger.TimeZone}`, states.of(jobId)];
        return await (await import("./cron-trigger.ts")).watchCron(trigger, {
          ...arming,
          jitterSeed: `${node.name} ${jobId}`,
          isClockPlausible: () => isClockPlausible(clock.wallMs(), clockSkewMs()),
          lastSlotMs: slot?.schedule === schedule ? slot.atMs : undefined,
          saveLastSlot: (atMs) => states.saveLastSlot(jobId, { atMs, schedule }),
        });
      }
      if (!siteBroker) throw new Error("this node has no site broker");
      return await watchTopic(trigger, siteBroker, arming);
    } finally {
      await output?.close();
    }
  }
}
