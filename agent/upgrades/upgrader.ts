import { X509Certificate } from "node:crypto";
import { messageOf } from "../../core/base/errors.ts";
import { FAILURE_TEXT_MAX } from "../../core/base/failure.ts";
import { formatBytes } from "../../core/base/units.ts";
import {
  FLEET_SIGNER,
  manifestOf,
  type Order,
  type OrderProgress,
  type Settings,
} from "../../core/model/upgrade.ts";
import { sleep } from "../../core/platform/clock.ts";
import { abortable } from "../../core/platform/promises.ts";
import { OWN_PLATFORM } from "../../core/platform/runtime.ts";
import { signersOf } from "../../core/protocol/bundle-signatures.ts";
import { keyIdOf } from "../../core/protocol/keys.ts";
import { bundlePath, CA_PATH } from "../../core/protocol/transfers.ts";
import { DISK_FREE_BYTES_MIN, freeBytesAt } from "../disk/free-space.ts";
import type { HttpsBlobClient } from "../link/blob-client.ts";
import type { HttpsClient } from "../link/https-client.ts";
import type { Uplink } from "../link/transfer-retry.ts";
import { whyWasmFails } from "./self-test.ts";
import type { Trials } from "./trials.ts";

/** A restart would cut a Wasm run short, so runs that end by themselves are waited for. */
const BUSY = { msMax: 600_000, checkMs: 250 };

/** Both parts of a bundle unpack to about three times their size. */
const DISK_PER_BYTE = 4;

const STABLE_START_MS = 60_000;

/** An order's ID is not signed, and it names a directory. */
const SLOT_NAME = /^\d+-[\w-]{1,40}$/;

/** What the operator allows, and the state that survives an in-place restart of the agent. */
export interface UpgradeSettings {
  trials: Trials;
  /** Key IDs, or `fleet`. */
  signers: string[];
  /** Returns a phrase to follow the node's name, or undefined if the settings may be tried. */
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
  #current: { order: Order; progress: OrderProgress; withdrawn: AbortController } | undefined;
  #work: Promise<unknown> = Promise.resolve();

  constructor(options: UpgraderOptions) {
    this.#options = options;
  }

  progressOf({ id }: Order): OrderProgress | undefined {
    return [this.#options.trials.progress, this.#current?.progress].find((each) => each?.id === id);
  }

  /** Starts the health check, if this start of the agent is a trial. */
  start(): void {
    const { trials, clock } = this.#options;
    const { signal } = this.#closing;
    sleep(clock, STABLE_START_MS, signal)
      .then(() => trials.slots.forgetStarts())
      .catch(() => {});
    this.#work = trials
      .checkHealth((deadline) => abortable(this.#whyUnhealthy(deadline), deadline), signal)
      .catch(async (error: unknown) => {
        if (signal.aborted || !trials.isUnderWay) return;
        await trials.rollBack(`it could not keep the change: ${messageOf(error)}`);
      })
      .then(() => this.onChange?.());
  }

  /** Receives the order in each desired set. A trial that has begun is never interrupted. */
  follow(order: Order | undefined): void {
    if (order && order.id === this.#current?.order.id) {
      this.#current.order = order;
      return;
    }
    this.#current?.withdrawn.abort();
    this.#current = undefined;
    if (!order || this.progressOf(order)) return;
    const { id } = order;
    const withdrawn = new AbortController();
    const current = { order, withdrawn, progress: { id, stage: "fetching" } as OrderProgress };
    const report = (stage: OrderProgress["stage"], reason?: string): void => {
      current.progress = { id, stage, reason: reason?.slice(0, FAILURE_TEXT_MAX) };
      if (reason) this.#options.logger.warn({ reason }, "This node does not take an upgrade");
      this.onChange?.();
    };
    this.#current = current;
    this.#work = this.#work
      .then(() => this.#apply(() => current.order, report, withdrawn.signal))
      .catch(async (error: unknown) => {
        const isWithdrawn = withdrawn.signal.aborted;
        await this.#options.trials.tidy({ keepsDownloads: isWithdrawn });
        if (!isWithdrawn) report("failed", `could not prepare it: ${messageOf(error)}`);
      });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.follow(undefined);
    await this.#work;
  }

  async #apply(
    latest: () => Order,
    report: (stage: OrderProgress["stage"], reason?: string) => void,
    signal: AbortSignal,
  ): Promise<void> {
    const { trials, blobs, clock, logger, isBusy } = this.#options;
    const { id, change } = latest();
    signal.throwIfAborted();
    // The trial before this order has failed, and the agent is about to restart.
    if (trials.isRestarting) return;
    // An orchestrator that was restored from a backup may repeat an old order.
    if (id === (await trials.slots.current())) return report("done");
    const refusal = SLOT_NAME.test(id) ? await this.#whyRefused(change) : "can't read the order";
    if (refusal) return report("refused", refusal);
    if ("bundle" in change) {
      await trials.slots.fill(id, manifestOf(change.bundle), (part) =>
        blobs.downloadFrom(bundlePath(part.sha256), part, signal),
      );
    }
    report("ready");
    const untilMs = clock.monotonicMs() + BUSY.msMax;
    while (!latest().mayStart || (isBusy() && clock.monotonicMs() < untilMs))
      await sleep(clock, BUSY.checkMs, signal);
    signal.throwIfAborted();
    logger.info({}, "Restarting for an upgrade");
    await trials.begin(latest());
  }

  /** Returns a phrase to follow the node's name, if this device refuses the change. */
  async #whyRefused(change: Order["change"]): Promise<string | undefined> {
    const { trials, signers, ca, directory, meter, whyNotSet } = this.#options;
    if ("settings" in change) return whyNotSet(change.settings);
    if (!("bundle" in change)) return "does not know this kind of change";
    if (signers.length === 0) return "does not allow upgrades (its agent needs --allow-upgrade)";
    const fleetKeyId = keyIdOf(new X509Certificate(ca).publicKey);
    const trusted = signers.map((signer) => (signer === FLEET_SIGNER ? fleetKeyId : signer));
    if (!signersOf(change.bundle).some((signer) => trusted.includes(signer)))
      return `takes only bundles that are signed by ${signers.join(" or ")}`;
    if (!trials.hasLauncher)
      return "has no launcher that could roll it back (set it up with `dunlin agent install`)";

    const { platform, program, runtime } = manifestOf(change.bundle);
    if (platform !== OWN_PLATFORM) return `is ${OWN_PLATFORM}, not ${platform}`;
    const neededBytes = (program.size + runtime.size) * DISK_PER_BYTE + DISK_FREE_BYTES_MIN;
    if ((await freeBytesAt(directory)) < neededBytes)
      return `needs ${formatBytes(neededBytes)} of free disk for it`;
    return meter?.whyExhausted;
  }

  /** Both HTTPS and MQTT must work, or no later upgrade could. A new version must also run a task. */
  async #whyUnhealthy(signal: AbortSignal): Promise<string | undefined> {
    const { https, isLinked, answers, trials, directory, runnerCommand } = this.#options;
    try {
      await https.json({ method: "GET", path: CA_PATH, signal });
    } catch (error) {
      return `could not reach the orchestrator: ${messageOf(error)}`;
    }
    if (!isLinked() || !(await answers())) return "had no link through the broker";
    return trials.isVersionTrial ? whyWasmFails(directory, runnerCommand, signal) : undefined;
  }
}
