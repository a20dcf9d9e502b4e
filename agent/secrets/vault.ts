import { DunlinError } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import type { ExecutionRef } from "../../core/model/execution.ts";
import { referencesIn, resolved } from "../../core/model/task/secret-references.ts";
import type { Task } from "../../core/model/task/task.ts";
import { type Clock, withDeadline } from "../../core/platform/clock.ts";
import { decrypt, encrypt } from "../../core/platform/encryption.ts";
import { type Assignment, taskOf } from "../../core/protocol/messages.ts";
import type { BlobClient } from "../link/blob-client.ts";
import type { Journal } from "../store/journal.ts";
import { keys } from "../store/layout.ts";
import { Mask } from "./mask.ts";

/** How long a start waits for newer values, before it goes on with those that it has. */
const REFRESH_MS_MAX = 3000;

export interface VaultSettings {
  /** Derived from the node's key, which lies outside the store. */
  vaultKey?: Buffer;
  /** The agent's variables that its owner lets jobs read. */
  hostVariables?: Readonly<Record<string, string>>;
}

interface VaultOptions extends VaultSettings {
  journal: Journal;
  blobs: BlobClient;
  clock: Clock;
}

export interface ResolvedSecrets {
  assignment: Assignment;
  secrets: string[];
}

type Values = Record<string, string>;

/** The secrets of the jobs on this node, kept encrypted so that they start again without a link. */
export class Vault {
  readonly #options: VaultOptions;
  readonly #sealed: Map<string, string>;

  private constructor(options: VaultOptions, sealed: Map<string, string>) {
    this.#options = options;
    this.#sealed = sealed;
  }

  static async open(options: VaultOptions): Promise<Vault> {
    const stored = await options.journal.store.list<string>({ prefix: keys.secrets() });
    return new Vault(options, new Map(stored.map(({ key, value }) => [key, value])));
  }

  /** Reads on from the node's name. */
  whyNot(task: Task): string | undefined {
    const missing = referencesIn(task, "env").find(
      (name) => !Object.hasOwn(this.#options.hostVariables ?? {}, name),
    );
    return (
      missing &&
      `gives jobs no variable ${missing} (its agent needs it set, and --allow-env ${missing})`
    );
  }

  /** The assignment with its references resolved. It must never be stored. */
  async resolveSecrets(
    assignment: Assignment,
    signal: AbortSignal,
    { refreshes = false } = {},
  ): Promise<ResolvedSecrets> {
    const task = taskOf(assignment);
    const hasSecrets = referencesIn(task, "secret").length > 0;
    if (!hasSecrets && referencesIn(task, "env").length === 0) return { assignment, secrets: [] };
    const secret = hasSecrets ? await this.#valuesFor(assignment.execution, refreshes, signal) : {};
    const sources = { secret, env: this.#options.hostVariables ?? {} };
    const withSecrets = resolved(task, ({ kind, name }) => {
      const value = Object.hasOwn(sources[kind], name) ? sources[kind][name] : undefined;
      if (value === undefined)
        throw new RunError(
          "InputMissing",
          `The node has no value for ${kind}:${name}`,
          "It changed after the bid.",
        );
      return value;
    });
    return {
      assignment: { ...assignment, spec: { ...assignment.spec, Tasks: [withSecrets] } },
      secrets: Object.values(secret),
    };
  }

  /** For the agent's own log. Reports mask only their job's secrets, or they would confirm guesses at others. */
  redact(text: string): string {
    const all = [...this.#sealed.keys()].flatMap((key) =>
      Object.values(JSON.parse(this.#read(key) ?? "{}") as Values),
    );
    return Mask.text(all, text);
  }

  keepOnly(wanted: () => ExecutionRef[]): void {
    if (this.#sealed.size === 0) return;
    const kept = new Set(wanted().map(keyOf));
    const gone = [...this.#sealed.keys()].filter((key) => !kept.has(key));
    for (const key of gone) this.#sealed.delete(key);
    if (gone.length > 0) this.#options.journal.forget(gone);
  }

  #read(key: string): string | undefined {
    const [{ vaultKey }, sealed] = [this.#options, this.#sealed.get(key)];
    try {
      return vaultKey && sealed ? decrypt(vaultKey, key, sealed) : undefined;
    } catch {
      // Sealed under a key that the node no longer has, so it must ask again.
      return undefined;
    }
  }

  async #valuesFor(
    execution: ExecutionRef,
    refreshes: boolean,
    signal: AbortSignal,
  ): Promise<Values> {
    const { vaultKey, journal, blobs, clock } = this.#options;
    if (!vaultKey) throw new Error("this node has no key for secrets");
    const key = keyOf(execution);
    const known = this.#read(key);
    // Asked even with no link, since a reboot starts its tasks before the link is up.
    if (known !== undefined && !refreshes) return JSON.parse(known) as Values;

    const fetching = (signal: AbortSignal): Promise<Values> => blobs.secrets(execution, signal);
    try {
      const values = await (known === undefined
        ? fetching(signal)
        : withDeadline(clock, { afterMs: REFRESH_MS_MAX, signal }, fetching));
      if (JSON.stringify(values) !== known) {
        this.#sealed.set(key, encrypt(vaultKey, key, JSON.stringify(values)));
        await journal.write([{ key, value: this.#sealed.get(key) }]);
      }
      return values;
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof DunlinError && error.code === "ValidationError") {
        // Or the next start with no link would bring a deleted secret back.
        if (this.#sealed.delete(key)) await journal.write([{ key, value: undefined }]);
        throw new RunError("NotFound", error.message, error.hint);
      }
      if (known === undefined) throw error;
      return JSON.parse(known) as Values;
    }
  }
}

function keyOf({ jobId, jobVersion }: ExecutionRef): string {
  return keys.secrets(`${jobId}/${jobVersion}`);
}
