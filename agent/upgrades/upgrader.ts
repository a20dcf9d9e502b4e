import { messageOf } from "../../core/base/errors.ts";
import { FAILURE_TEXT_MAX } from "../../core/base/failure.ts";
import {
  manifestOf,
  type Order,
  type OrderProgress,
  type Settings,
} from "../../core/model/upgrade.ts";
import { sleep } from "../../core/platform/clock.ts";
import { abortable } from "../../core/platform/promises.ts";
import { bundlePath, CA_PATH } from "../../core/protocol/transfers.ts";
import { freeBytesAt } from "../disk/free-space.ts";
import type { HttpsBlobClient } from "../link/blob-client.ts";
import type { HttpsClient } from "../link/https-client.ts";
import type { Uplink } from "../link/transfer-retry.ts";
import { whyWasmFails } from "./self-test.ts";
import type { Trials } from "./trials.ts";
import { whyRefused } from "./check-bundle.ts";

/** A restart would cut a Wasm run short, so runs that end by themselves are waited for. */
const BUSY = { msMax: 600_000, checkMs: 250 };

const LASTING_START_MS = 60_000;

/** An order's ID is not signed, and it names a directory. */
const SLOT_NAME = /^\d+-[\w-]{1,40}$/;

/** What the device's owner allows, and what outlives any one life of the agent. */
export interface UpgradeSettings {
  trials: Trials;
  /** Key IDs, or `fleet`. */
  signers: string[];
  /** Reads on from the node's name. Nothing if they may be tried. */
  whyNotSet(settings: Settings): string | undefined;
}

export interface UpgraderOptions extends UpgradeSettings, Uplink {
  directory: string;
  ca: string;
  https: HttpsClient;
  blobs: HttpsBlobClient;
  runnerCommand?: [string, ...string[]];
  isBusy(): boolean;
}

/** Follows the orchestrator's orders to change this agent. */
export class Upgrader {
  /** Called when `progress` may have changed. */
  onChange: (() => void) | undefined;
  readonly #options: UpgraderOptions;
  readonly #closing = new AbortController();
  #turn: { order: Order; progress: OrderProgress; withdrawn: AbortController } | undefined;
  #work: Promise<unknown> = Promise.resolve();

  constructor(options: UpgraderOptions) {
    this.#options = options;
  }

  progressOf({ id }: Order): OrderProgress | undefined {
    return [this.#options.trials.progress, this.#turn?.progress].find((each) => each?.id === id);
  }

  /** Judges the trial that this life of the agent is, if it is one. */
  start(): void {
    const { trials, clock } = this.#options;
    const { signal } = this.#closing;
    sleep(clock, LASTING_START_MS, signal)
      .then(() => trials.slots.forgetStarts())
      .catch(() => {});
    this.#work = trials
      .judge((patience) => abortable(this.#whyUnwell(patience), patience), signal)
      .catch(async (error: unknown) => {
        if (signal.aborted || !trials.isUnderWay) return;
        await trials.goBack(`it could not keep the change: ${messageOf(error)}`);
      })
      .then(() => this.onChange?.());
  }

  /** Takes what each desired set says. A trial runs its course, whatever comes meanwhile. */
  follow(order: Order | undefined): void {
    if (order && order.id === this.#turn?.order.id) {
      this.#turn.order = order;
      return;
    }
    this.#turn?.withdrawn.abort();
    this.#turn = undefined;
    if (!order || this.progressOf(order)) return;
    const { id } = order;
    const withdrawn = new AbortController();
    const turn = { order, withdrawn, progress: { id, stage: "fetching" } as OrderProgress };
    const say = (stage: OrderProgress["stage"], reason?: string): void => {
      turn.progress = { id, stage, reason: reason?.slice(0, FAILURE_TEXT_MAX) };
      if (reason) this.#options.logger.warn({ reason }, "This node does not take an upgrade");
      this.onChange?.();
    };
    this.#turn = turn;
    this.#work = this.#work
      .then(() => this.#carryOut(() => turn.order, say, withdrawn.signal))
      .catch(async (error: unknown) => {
        const isWithdrawn = withdrawn.signal.aborted;
        await this.#options.trials.tidy({ keepsDownloads: isWithdrawn });
        if (!isWithdrawn) say("failed", `could not prepare it: ${messageOf(error)}`);
      });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.follow(undefined);
    await this.#work;
  }

  async #carryOut(
    latest: () => Order,
    say: (stage: OrderProgress["stage"], reason?: string) => void,
    signal: AbortSignal,
  ): Promise<void> {
    const { trials, blobs, clock, logger, isBusy } = this.#options;
    const { id, change } = latest();
    signal.throwIfAborted();
    // The trial before this order has failed, and the agent is about to restart.
    if (trials.isRestarting) return;
    // As when a restored backup gives an old order again.
    if (id === (await trials.slots.current())) return say("done");
    const refusal = SLOT_NAME.test(id) ? await this.#whyRefused(change) : "can't read the order";
    if (refusal) return say("refused", refusal);
    if ("bundle" in change) {
      await trials.slots.fill(id, manifestOf(change.bundle), (part) =>
        blobs.downloadFrom(bundlePath(part.sha256), part, signal),
      );
    }
    say("ready");
    const untilMs = clock.monotonicMs() + BUSY.msMax;
    while (!latest().mayStart || (isBusy() && clock.monotonicMs() < untilMs))
      await sleep(clock, BUSY.checkMs, signal);
    signal.throwIfAborted();
    logger.info({}, "Restarting for an upgrade");
    await trials.begin(latest());
  }

  async #whyRefused(change: Order["change"]): Promise<string | undefined> {
    const { trials, signers, ca, directory, meter, whyNotSet } = this.#options;
    if ("settings" in change) return whyNotSet(change.settings);
    if (!("bundle" in change)) return "does not know this kind of change";
    return whyRefused(change.bundle, {
      signers,
      ca,
      hasLauncher: trials.hasLauncher,
      freeBytes: await freeBytesAt(directory),
      whyBudgetExhausted: meter?.whyExhausted,
    });
  }

  /** Both ways must work, or the device could not be upgraded again. A new version must also run a task. */
  async #whyUnwell(signal: AbortSignal): Promise<string | undefined> {
    const { https, isLinked, answers, trials, directory, runnerCommand } = this.#options;
    try {
      await https.json({ method: "GET", path: CA_PATH, signal });
    } catch (error) {
      return `could not reach the orchestrator: ${messageOf(error)}`;
    }
    if (!isLinked() || !(await answers())) return "had no link through the broker";
    return trials.isOfVersion ? whyWasmFails(directory, runnerCommand, signal) : undefined;
  }
}
