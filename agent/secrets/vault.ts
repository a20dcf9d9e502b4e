import { DunlinError } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import { Mask } from "../../core/base/mask.ts";
import type { ExecutionRef } from "../../core/model/execution.ts";
import { type Reference, referencesIn, resolved } from "../../core/model/task/secret-references.ts";
import type { Task } from "../../core/model/task/task.ts";
import { type Clock, withDeadline } from "../../core/platform/clock.ts";
import { decrypt, encrypt } from "../../core/platform/encryption.ts";
import { type Assignment, tasksOf } from "../../core/protocol/messages.ts";
import type { BlobClient } from "../link/blob-client.ts";
import type { Journal } from "../store/journal.ts";
import { keys } from "../store/layout.ts";

/** How long a run waits for newer values before it starts with the stored ones. */
const REFRESH_MS_MAX = 3000;

export interface VaultSettings {
  /** Derived from the node's key, which lies outside the store. */
  vaultKey?: Buffer;
  /** The agent's environment variables that the operator lets jobs read. */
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

/** The secrets of this node's jobs, stored encrypted so that the jobs can restart offline. */
export class Vault {
  readonly #options: VaultOptions;
  readonly #encrypted: Map<string, string>;

  private constructor(options: VaultOptions, encrypted: Map<string, string>) {
    this.#options = options;
    this.#encrypted = encrypted;
  }

  static async open(options: VaultOptions): Promise<Vault> {
    const stored = await options.journal.store.list<string>({ prefix: keys.secrets() });
    return new Vault(options, new Map(stored.map(({ key, value }) => [key, value])));
  }

  /** Returns a phrase to follow the node's name, if the task needs a variable that is not allowed. */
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
    const tasks = tasksOf(assignment);
    const refersTo = (kind: Reference["kind"]): boolean =>
      tasks.some((task) => referencesIn(task, kind).length > 0);
    const hasSecrets = refersTo("secret");
    if (!hasSecrets && !refersTo("env")) return { assignment, secrets: [] };
    const secret = hasSecrets ? await this.#valuesFor(assignment.execution, refreshes, signal) : {};
    const sources = { secret, env: this.#options.hostVariables ?? {} };
    const valueFor = ({ kind, name }: Reference): string => {
      const value = Object.hasOwn(sources[kind], name) ? sources[kind][name] : undefined;
      if (value === undefined)
        throw new RunError(
          "InputMissing",
          `The node has no value for ${kind}:${name}`,
          "The value was removed after the node's bid.",
        );
      return value;
    };
    const Tasks = tasks.map((task) => resolved(task, valueFor)) as typeof tasks;
    return {
      assignment: { ...assignment, spec: { ...assignment.spec, Tasks } },
      secrets: Object.values(secret),
    };
  }

  /** Masks all secrets, for the agent's log. In a report, that would confirm guesses at other jobs'. */
  redact(text: string): string {
    return Mask.text(this.#secretsUnder(keys.secrets()), text);
  }

  /** The secrets of all versions of the job that this node holds. */
  secretsOf(jobId: string): string[] {
    return this.#secretsUnder(keys.secrets(`${jobId}/`));
  }

  keepOnly(wanted: () => ExecutionRef[]): void {
    if (this.#encrypted.size === 0) return;
    const kept = new Set(wanted().map(keyOf));
    const gone = [...this.#encrypted.keys()].filter((key) => !kept.has(key));
    for (const key of gone) this.#encrypted.delete(key);
    if (gone.length > 0) this.#options.journal.forget(gone);
  }

  #secretsUnder(prefix: string): string[] {
    return [...this.#encrypted.keys()]
      .filter((key) => key.startsWith(prefix))
      .flatMap((key) => Object.values(JSON.parse(this.#read(key) ?? "{}") as Values));
  }

  #read(key: string): string | undefined {
    const [{ vaultKey }, encrypted] = [this.#options, this.#encrypted.get(key)];
    try {
      return vaultKey && encrypted ? decrypt(vaultKey, key, encrypted) : undefined;
    } catch {
      // The node no longer has the key that encrypted these values, so it must fetch them again.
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
    // The fetch is tried even with no link, because after a reboot tasks start before the link is up.
    if (known !== undefined && !refreshes) return JSON.parse(known) as Values;

    const fetching = (signal: AbortSignal): Promise<Values> => blobs.secrets(execution, signal);
    try {
      const values = await (known === undefined
        ? fetching(signal)
        : withDeadline(clock, { afterMs: REFRESH_MS_MAX, signal }, fetching));
      if (JSON.stringify(values) !== known) {
        this.#encrypted.set(key, encrypt(vaultKey, key, JSON.stringify(values)));
        await journal.write([{ key, value: this.#encrypted.get(key) }]);
      }
      return values;
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof DunlinError && error.code === "ValidationError") {
        // Otherwise the next offline start would use the deleted secret.
        if (this.#encrypted.delete(key)) await journal.write([{ key, value: undefined }]);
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
